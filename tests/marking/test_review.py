"""The review that precedes the coins."""

import csv

import pytest

from tests.support.rewriting import (
    TWIN_WORDS,
    export_prompts,
    make_document,
    make_documents,
    make_secret_document,
    read_release,
)
from watershed import WatershedError


def test_review_precedes_the_coins_and_a_late_rejection_reverts(mark, tmp_path):
    documents = make_documents(3)
    review_path = tmp_path / "review.csv"
    assert mark(documents, review=review_path).awaiting_review == 3
    assert not (tmp_path / "release.jsonl").exists()
    with review_path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows.sort(key=lambda row: row[header.index("document")])
    assert [cell.split()[1] for cell in rows[0][2:5]] == ["big", *TWIN_WORDS]

    def submit_review(reviewed_rows):
        with review_path.open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([header, *reviewed_rows])
        return mark(review=review_path)

    with pytest.raises(WatershedError, match="is missing 1 rows"):
        submit_review(rows[1:])
    with pytest.raises(WatershedError, match="in review"):
        mark()
    reject_index = header.index("reject")
    rows[0][reject_index] = " X"
    assert submit_review(rows).rejections == {"rejected in review": 1}
    release = read_release(tmp_path)
    rows[1][reject_index] = "x"
    assert submit_review(rows).pairs == 2
    assert read_release(tmp_path) == [*documents[:2], release[2]]
    assert len(release) == 3
    assert release[0] == documents[0]
    assert release[1] != documents[1]
    assert release[2] != documents[2]


def test_document_deleted_during_review_is_excluded_from_prompts(mark, tmp_path, key_path):
    review_path = tmp_path / "review.csv"
    mark([make_secret_document("Alder"), make_secret_document("Birch")], review=review_path)
    assert mark([make_secret_document("Birch")], review=review_path).pairs == 1
    for tests in (["key"], []):
        prompts = export_prompts(tmp_path, key_path, tests=tests)
        assert "Birch" in prompts
        assert "Alder" not in prompts
    assert mark([make_secret_document("Alder"), make_secret_document("Birch")], review=review_path).pairs == 2
    assert "Alder" in export_prompts(tmp_path, key_path)


def test_review_rejection_persists_after_its_document_is_deleted(mark, tmp_path):
    review_path = tmp_path / "review.csv"
    mark([make_document(1), make_document(2)], review=review_path)
    header, *rows = review_path.read_text("utf-8-sig").splitlines()
    first_row, second_row = sorted(rows, key=lambda row: "had 2 rooms" in row)
    review_path.write_text("\n".join([header, first_row.replace(",,", ",x,", 1), second_row]))
    mark([make_document(2)], review=review_path)
    mark([make_document(1), make_document(2)])
    assert read_release(tmp_path)[0] == make_document(1)
