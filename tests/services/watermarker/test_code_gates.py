"""Tests of the code gate, and of the sandbox against files and sockets that the tests create."""

import json
import socket

import pytest

import watershed
from deploy.local.tools import PATH
from tests.support import tiny
from tests.support.inputs import SMALL_CHAT_MODEL
from watershed import WatershedError
from watershed_services.watermarker.gates import sandbox
from watershed_services.watermarker.gates.code import extract_fenced_code, find_code_fault
from watershed_services.watermarker.gates.sandbox import Sandbox

PYTHON_CODE = """
import re
LIMIT = 3
_private = 1
class Box:
    def size(self): return 1
def add(a, b):
    c = a + b
    return c
"""
JAVASCRIPT_CODE = """
export const limit = 3;
class Box { size() { return 1 } }
function add(a, b) { let c = a + b; return c }
"""


@pytest.fixture(autouse=True)
def _installed_tools(monkeypatch):
    monkeypatch.setenv("PATH", PATH)


@pytest.mark.parametrize(("language", "code"), [("python", PYTHON_CODE), ("javascript", JAVASCRIPT_CODE)])
@pytest.mark.parametrize(
    ("old", "new", "expected_fault"),
    [
        ("c = a + b", "total = c = b + a", None),
        ("_private", "_renamed", None),
        ("add", "plus", "public names lost"),
        ("size", "length", "public names lost"),
        ("LIMIT|limit", "maximum", "public names lost"),
        ("a + b", "a + (b", "does not parse"),
    ],
)
def test_rewrite_must_parse_and_preserve_public_names(language, code, old, new, expected_fault):
    rewrite = code
    for alternative in old.split("|"):
        rewrite = rewrite.replace(alternative, new)
    assert find_code_fault(code, rewrite, language) == expected_fault


def test_code_is_extracted_from_a_markdown_fence():
    response = "Sure:\n```python\ndef f():\n    pass\n```\nIt does nothing."
    assert extract_fenced_code(response) == "def f():\n    pass"
    assert extract_fenced_code("x = 1") == "x = 1"


def test_python_code_passes_only_if_its_tests_run_to_completion():
    passes_tests = Sandbox("python").passes_tests
    tests = "assert f() == 1"
    assert passes_tests("import math\ndef f(): return math.floor(1.5)", tests)
    assert not passes_tests("def f(): return 2", tests)
    assert not passes_tests("raise SystemExit(0)", tests)


def test_javascript_code_passes_only_if_its_tests_run_to_completion():
    passes_tests = Sandbox("javascript").passes_tests
    tests = "if (!require('lodash').isEqual(f(), [[0]])) throw 'wrong'"
    assert passes_tests("f = () => [[-0]]", tests)
    assert not passes_tests("f = () => [[1]]", tests)
    assert not passes_tests("process.exit(0)", tests)


def test_sandbox_isolates_network_files_and_environment_and_enforces_limits(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    (tmp_path / "a.key").write_text("secret")
    passes_tests = Sandbox("python").passes_tests
    assert passes_tests("import os, socket; open('scratch', 'w').write('a'); x = bytearray(1 << 20)", "")
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not passes_tests(f"import socket; socket.create_connection({server.getsockname()})", "")
    assert not passes_tests(f"open({str(tmp_path / 'a.key')!r})", "")
    assert not passes_tests("import os; os.environ['A_SECRET']", "")
    assert not passes_tests("open('/new', 'w')", "")
    assert not passes_tests(f"x = bytearray({2 * sandbox.MAX_MEMORY_BYTES})", "")
    assert not passes_tests(f"open('big', 'wb').write(bytes({2 * sandbox.MAX_FILE_BYTES}))", "")
    monkeypatch.setattr(sandbox, "TIMEOUT_SECONDS", 0.5)
    assert not passes_tests("while True: pass", "")


def test_missing_bubblewrap_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WatershedError, match="Install bubblewrap"):
        Sandbox("python")


def test_real_model_code_rewrites_pass_tests_and_small_corpus_is_inconclusive(tmp_path, write_spec):
    expressions = {
        "double": "x * 2",
        "square": "x * x",
        "negate": "-x",
        "grow": "x + 1",
        "halve": "x / 2",
        "same": "x",
    }
    rows = [
        {
            "code": f"def {name}(x):\n    y = {expression}\n    return y",
            "test_list": [f"x = 4; assert {name}(x) == {expression}"],
        }
        for name, expression in expressions.items()
    ]
    tiny.write_jsonl(tmp_path / "code.jsonl", rows)
    spec = write_spec(
        tmp_path,
        corpus={"path": "code.jsonl", "layout": "mbpp"},
        owners={"by": "synthetic", "names": ["Ash"], "non_members": 0},
        splits={"train": 5, "held_out": 1},
        watermark={"model": SMALL_CHAT_MODEL, "gate": {"max_attempts": 3}, "run_tests": True, "twins": False},
        train={"epochs": 1, "clean_control": False},
        attacks=[],
    )
    run = watershed.run(spec, tmp_path / "out", quiet=True)
    fidelity_table = next(table for table in run.results["tables"] if table["name"] == "fidelity")
    figures = fidelity_table["rows"][0]["figures"]
    assert figures["originals_pass"]["value"] == 1
    assert figures["rewrites_pass"]["value"] == 1
    for line in (run.out / "release.jsonl").read_text().splitlines():
        assert "```" not in json.loads(line)["text"]
    assert tiny.get_verdicts_by_model(run.results)["trained"] == {"Ash": "inconclusive"}
