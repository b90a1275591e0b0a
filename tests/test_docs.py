"""The docs' Python examples run, and their links lead somewhere."""

import re

import pytest

from tests.support import tiny
from tests.support.docs import read_python_examples, run_python_example
from tests.support.substitution import make_site_owner
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model, run_toy_server

PAGES = sorted(
    str(path.relative_to(tiny.ROOT)) for path in [*tiny.ROOT.glob("*.md"), *tiny.ROOT.glob("docs/*.md")]
)


def test_every_page_with_an_example_is_tested():
    """tests/cluster/integration runs the example of cluster.md, and test_install.py that of plugins.md."""
    pages = [page for page in PAGES if read_python_examples(page)]
    assert pages == [
        "docs/auditing.md",
        "docs/cluster.md",
        "docs/commands.md",
        "docs/plugins.md",
        "docs/publishing.md",
    ]


def test_the_example_of_run_keygen_and_detect(tmp_path, monkeypatch, write_spec):
    monkeypatch.chdir(tmp_path)
    variables = run_python_example("docs/commands.md", {"examples/tiny.yaml": str(write_spec(tmp_path))})
    assert variables["found"].owners == list(tiny.OWNERS)
    assert [path.name for path in variables["paths"]] == ["Ash.key", "Birch.key"]


def test_the_example_of_audit_and_verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    owner = make_owner(tmp_path, "planet")
    with run_toy_server(make_memorizing_model(owner.release), names=["model"]) as endpoint:
        variables = run_python_example("docs/auditing.md", {"http://localhost:8080/v1": endpoint.url})
    assert variables["done"].results["owners"][0]["verdict"] == "detected"
    assert (tmp_path / "prompts.csv").exists()


def test_the_example_of_marker(tmp_path, monkeypatch, model_directory):
    monkeypatch.chdir(tmp_path)
    make_site_owner(tmp_path, model_directory, "planet")
    assert run_python_example("docs/publishing.md")["article"].pairs >= 1


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_has_a_target(page):
    path = tiny.ROOT / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)
