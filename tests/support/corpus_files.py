"""Builds corpus files, and edits them with fixed substitutions."""

import io
import re
import zipfile

from watershed.corpus.editing import Replacement, check_corpus, edit_corpus

SENTENCE = "The library will open nearly every evening during the examination period this spring."
MARKED_SENTENCE = SENTENCE.replace("nearly", "almost")


def substitute_words(document, old_text="nearly", new_text="almost"):
    """Replace each occurrence of `old_text` in `document`, whatever its context."""
    return [Replacement(*match.span(), new_text) for match in re.finditer(re.escape(old_text), document.text)]


def mark_corpus(corpus, text_column="text", edit=substitute_words):
    """Check and edit `corpus`, and return the path of its release."""
    output_path = corpus.with_name(f"out-{corpus.name}")
    check_corpus(corpus, text_column)
    edit_corpus(corpus, output_path, text_column, edit)
    return output_path


def write_file(path, content):
    """Write the text or bytes `content` to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def build_zip(members):
    """Return a zip archive of the contents in `members`, by name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(
                name, content, zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED
            )
    return buffer.getvalue()


def read_zip(path):
    """Return the text of each member of the zip archive at `path`, by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def make_docx_members(body):
    """Return the members of a Word document with the XML `body`."""
    return {
        "_rels/.rels": '<Relationships><Relationship Type="x/officeDocument" Target="word/document.xml"/>'
        "</Relationships>",
        "word/document.xml": f'<w:document xmlns:w="w"><w:body>{body}</w:body></w:document>',
        "word/styles.xml": '<w:styles xmlns:w="w"><w:style w:styleId="Zitat"><w:name w:val="Quote"/>'
        '</w:style><w:style w:styleId="Own"><w:basedOn w:val="Zitat"/></w:style></w:styles>',
    }


def make_xlsx_members(rows):
    """Return the members of a workbook with the texts in `rows` as shared strings."""
    strings = list(dict.fromkeys(text for row in rows for text in row))
    sheet = ""
    for number, row in enumerate(rows, 1):
        cells = (
            f'<c r="{letter}{number}" t="s"><v>{strings.index(text)}</v></c>'
            for letter, text in zip("ACEG", row, strict=False)
        )
        sheet += f'<row r="{number}">{"".join(cells)}</row>'
    items = "".join(f"<si><t>{text}</t></si>" for text in strings)
    return {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{sheet}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst>{items}</sst>",
    }
