"""Review files in both formats: their content, and what happens to each change by an editor."""

import csv
import json

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill

import watershed
from tests.support.stub_gate import make_seeded_owner
from tests.support.substitution import make_article, make_articles
from watershed import WatershedError


@pytest.fixture(params=["review.csv", "review.xlsx"])
def review_path(request, tmp_path):
    return tmp_path / request.param


def read_review(path):
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
    else:
        header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def save_review(path, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for values in table:
            workbook.active.append(values)
        workbook.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(table)


def test_rows_show_the_difference_riskiest_first_and_do_not_depend_on_the_key(
    seeded_owner, tmp_path, review_path
):
    glossary_path = tmp_path / "glossary.yaml"
    glossary_path.write_text("add: [[district 3, sector 3]]")
    other_path = tmp_path / f"other{review_path.suffix}"
    other_owner = make_seeded_owner(tmp_path / "other", seed=1)
    for site_owner, path in ((seeded_owner, review_path), (other_owner, other_path)):
        assert site_owner.mark(make_articles(8), review=path, glossary=glossary_path).awaiting_review == 9
    glossary_row, *rows = read_review(review_path)
    assert read_review(other_path) == [glossary_row, *rows]
    assert glossary_row["difference"] == "district 3 -> sector 3"
    assert glossary_row["document"] == "corpus.jsonl:4"
    assert glossary_row["risk"].startswith("glossary entry")
    differences = [float(row["risk"].split()[1]) for row in rows]
    assert differences == sorted(differences, reverse=True)
    assert rows[0]["alternative"] == rows[0]["original"].replace("nearly", "almost")


def test_text_is_never_a_formula_and_an_unedited_file_is_accepted(seeded_owner, tmp_path, review_path):
    row = {"title": "=1+1\x07", "text": f"=SUM(A1) {make_article(1)}"}
    (tmp_path / "corpus.jsonl").write_text(json.dumps(row))
    seeded_owner.mark(review=review_path)
    if review_path.suffix == ".xlsx":
        _, cells = openpyxl.load_workbook(review_path).active.iter_rows()
        assert {cell.data_type for cell in cells if cell.value} == {"s"}
    else:
        assert read_review(review_path)[0]["document"] == "'=1+1"
    assert seeded_owner.mark(review=review_path).pairs == 1


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("alternative", "A corrected sentence.", "it was edited"),
        ("difference", "x", "the mark 'x' is in the wrong column"),
        ("comment", "x", "the mark 'x' is in the wrong column"),
        ("correction", "about", "this column was added"),
        ("reject", "maybe", "it must be 'x' or empty"),
        ("id", "id-123", "'id-123' is not an id"),
    ],
)
def test_invalid_cell_is_refused_by_row_and_column(seeded_owner, review_path, column, value, message):
    seeded_owner.mark(make_articles(3), review=review_path)
    rows = read_review(review_path)
    rows[1][column] = value
    save_review(review_path, rows)
    with pytest.raises(WatershedError, match=f"row 3, column '{column}': {message}"):
        seeded_owner.mark(review=review_path)
    assert not seeded_owner.release_path.exists()


def test_duplicated_row_is_refused_only_if_the_decisions_differ(seeded_owner, review_path):
    seeded_owner.mark(make_articles(2), review=review_path)
    first, second = read_review(review_path)
    save_review(review_path, [first, second, first | {"reject": "x"}])
    with pytest.raises(WatershedError, match="row 4, column 'id': row 2 has the same id"):
        seeded_owner.mark(review=review_path)
    save_review(review_path, [first | {"reject": "x", "comment": "Too vague."}, second, second])
    assert seeded_owner.mark(review=review_path).pairs == 1
    save_review(review_path, [first, second])
    with pytest.raises(WatershedError, match="row 2, column 'reject': an earlier run applied"):
        seeded_owner.mark(review=review_path)


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("comment", Comment("No.", "Ed")),
        ("font", Font(strike=True)),
        ("fill", PatternFill("solid", "FF0000")),
    ],
)
def test_annotation_requires_a_rejection(seeded_owner, tmp_path, attribute, value):
    path = tmp_path / "review.xlsx"
    seeded_owner.mark(make_articles(2), review=path)
    workbook = openpyxl.load_workbook(path)
    setattr(workbook.active["D2"], attribute, value)
    workbook.save(path)
    with pytest.raises(WatershedError, match="row 2, column 'original': it has"):
        seeded_owner.mark(review=path)
    workbook.active["B2"] = True
    workbook.save(path)
    assert seeded_owner.mark(review=path).rejections == {"rejected in review": 1}


def test_file_that_is_no_workbook_is_refused(seeded_owner, tmp_path):
    (tmp_path / "review.xlsx").write_text("id,reject")
    with pytest.raises(WatershedError, match="cannot be read as a workbook"):
        seeded_owner.mark(make_articles(1), review=tmp_path / "review.xlsx")


def test_late_rejection_reverts_and_keeps_the_pair(seeded_owner, tmp_path, review_path):
    articles = make_articles(8)
    seeded_owner.mark(articles, review=review_path)
    assert seeded_owner.mark(review=review_path).edits > 0
    save_review(review_path, [row | {"reject": "x"} for row in read_review(review_path)])
    assert seeded_owner.mark(review=review_path).reverted == 8
    assert seeded_owner.read_release() == articles
    watershed.export_prompts(seeded_owner.key, seeded_owner.ledger, tmp_path / "prompts.csv")
    assert (tmp_path / "prompts.csv").read_text().count(" of district ") == 8


def test_correction_during_review_keeps_the_decisions_and_asks_only_for_the_new_rows(
    seeded_owner, tmp_path, review_path
):
    seeded_owner.mark(make_articles(3), review=review_path)
    first, *other_rows = read_review(review_path)
    save_review(review_path, [first | {"reject": "x"}, *other_rows])
    with pytest.raises(WatershedError, match="earlier batch: the corpus has 2 new edits"):
        seeded_owner.mark(make_articles(5), review=review_path)
    next_path = tmp_path / "next.csv"
    assert seeded_owner.mark(review=next_path).awaiting_review == 2
    assert seeded_owner.mark(review=next_path).pairs == 4


def test_rewrites_are_shown_with_their_differences_least_similar_first(mark, tmp_path):
    path = tmp_path / "review.xlsx"
    mark(
        [
            f"The big house by the river had {'many ' * count}rooms when the family came here."
            for count in range(4)
        ],
        review=path,
    )
    rows = read_review(path)
    assert rows[0]["difference"] == "first: big -> large | second: big -> vast"
    assert {row["document"] for row in rows} == {f"corpus.jsonl:{number}" for number in range(1, 5)}
    assert [row["risk"] for row in rows] == sorted(row["risk"] for row in rows)
    assert mark(review=path).pairs == 4
