"""`watershed propose`: asks a chat model for further sites, and writes them to a glossary."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

from watershed.common.atomic_files import PathLike, create_private_file
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_TEXT_COLUMN
from watershed.common.fields import ApiUrl, Name
from watershed.common.validation import validate_options
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Passage, Response
from watershed.corpus.editing import check_corpus, iter_source_documents
from watershed.corpus.prose import extract_prose
from watershed.errors import WatershedError
from watershed.execution.local_executor import open_local_executor
from watershed.marking.planner import ProposalWorkload
from watershed.schemes.substitution import Substitution
from watershed.substitution.glossary import MAX_PROPOSALS, Glossary, read_glossary
from watershed.substitution.lexicon import load_lexicon
from watershed.substitution.proposals import parse_proposals

MAX_PARAGRAPHS = 2000
_PARAGRAPH_WORD_RANGE = range(8, 401)


class _ProposerOptions(Config):
    openai: ApiUrl
    name: Name


@dataclass(frozen=True)
class Proposals:
    """The result of `propose`."""

    # The number of paragraphs that were sent, and of sites that were added to the glossary.
    paragraphs: int
    accepted: int
    # The number of rejected proposals, by reason.
    rejections: dict[str, int]


def propose(
    corpus: PathLike,
    out: PathLike,
    *,
    openai: str,
    name: str,
    glossary: PathLike | None = None,
    text_column: str = DEFAULT_TEXT_COLUMN,
    quiet: bool = False,
) -> Proposals:
    """Send the prose of `corpus` to the model `name` at the URL `openai`, and write its sites to `out`.

    `out` is a new glossary that also has the content of `glossary`. A table has its texts in `text_column`.
    `quiet` suppresses progress output.
    """
    options = validate_options(_ProposerOptions, {"openai": openai, "name": name})
    output_path = Path(out)
    if output_path.exists():
        raise WatershedError(f"{output_path} exists and is never overwritten. Pass a new path to --out.")
    base_glossary = read_glossary(Path(glossary) if glossary else None)
    paragraphs = _read_paragraphs(Path(corpus), text_column, base_glossary)
    params = GenerateParams(propose={"url": options.openai, "name": options.name})
    with open_local_executor(None, (), quiet) as executor:
        shard = executor.upload_rows(Passage, (Passage(text=text) for text in paragraphs), "originals")
        response_shards = executor.run(ProposalWorkload(params, [{"texts.parquet": shard}]))
        responses = executor.download_rows(Response, response_shards)

    scheme = Substitution()
    lexicon = load_lexicon(scheme.lexicon, scheme.dialect).extend(base_glossary.list_entries())
    rejection_counts: Counter[str] = Counter()
    proposals = list(base_glossary.proposed)
    for response in responses:
        proposals += parse_proposals(response.prompt, response.text, lexicon, rejection_counts)
    if len(proposals) > MAX_PROPOSALS:
        rejection_counts["over the glossary's limit"] = len(proposals) - MAX_PROPOSALS
        del proposals[MAX_PROPOSALS:]
    content = base_glossary.model_copy(update={"proposed": proposals}).model_dump(
        mode="json", exclude_defaults=True
    )
    serialized = yaml.safe_dump(content, allow_unicode=True, sort_keys=False, default_flow_style=None)
    create_private_file(output_path, serialized.encode())
    accepted_count = len(proposals) - len(base_glossary.proposed)
    return Proposals(len(paragraphs), accepted_count, dict(rejection_counts.most_common()))


def _read_paragraphs(corpus_path: Path, text_column: str, glossary: Glossary) -> list[str]:
    """Return the distinct paragraphs of prose in the corpus, apart from very short and very long ones."""
    check_corpus(corpus_path, text_column)
    paragraphs: dict[str, None] = {}
    for document in iter_source_documents(corpus_path, text_column):
        for paragraph in extract_prose(document.text, document.markup, glossary.exempt).paragraphs:
            if len(paragraph.text.split()) in _PARAGRAPH_WORD_RANGE:
                paragraphs[paragraph.text] = None
        if len(paragraphs) > MAX_PARAGRAPHS:
            raise WatershedError(
                f"{corpus_path} has over {MAX_PARAGRAPHS:,} paragraphs, and every proposal needs a review. "
                "Pass a part of the corpus."
            )
    return list(paragraphs)
