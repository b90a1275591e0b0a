"""Tests the commands `detect` and `list`."""

import json
import shutil
import subprocess
import sys

import pytest

import watershed
from tests.support import tiny
from tests.watermark.test_keys import STORED_DIRECTORY
from watershed.commands import detect

CORPUS_PATH = STORED_DIRECTORY / "marked.jsonl"
KEY_PATHS = sorted(STORED_DIRECTORY.glob("key-*.json"))


def test_json_output_has_a_line_for_each_document_and_key(cli):
    key_options = ["--key", *KEY_PATHS[:2], "--key", *KEY_PATHS[2:]]
    exit_code, stdout, _ = cli("detect", CORPUS_PATH, *key_options, "--json")
    rows = [json.loads(line) for line in stdout.splitlines()]
    assert exit_code == 0
    assert len(rows) == 25
    assert list(rows[0]) == ["id", "owner", "tokens_scored", "z", "p_value"]
    assert rows == [detection._asdict() for detection in watershed.detect(CORPUS_PATH, KEY_PATHS)]
    for row in rows:
        is_marked_with_key = row["id"] == row["owner"]
        assert (row["p_value"] < 1e-3) == is_marked_with_key


def test_results_do_not_depend_on_batch_size_or_key_order(monkeypatch):
    expected = set(watershed.detect(CORPUS_PATH, KEY_PATHS))
    monkeypatch.setattr(detect, "_MAX_BATCH_CHARACTERS", 1)
    assert set(watershed.detect(CORPUS_PATH, KEY_PATHS[::-1])) == expected


def test_control_characters_in_a_document_id_are_escaped(cli, tmp_path):
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"id": "a\nb\x1b[2J", "body": ""}])
    exit_code, stdout, _ = cli("detect", corpus_path, "--key", KEY_PATHS[0], "--text-column", "body")
    assert exit_code == 0
    assert stdout.splitlines()[1].split() == [r"a\nb\x1b[2J", "gumbel", "0", "0.00", "1"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.jsonl", "--key", KEY_PATHS[0]], "no corpus file"),
        ([CORPUS_PATH, "--key", "missing"], "no key at"),
        ([CORPUS_PATH, "--key", CORPUS_PATH], "not a key file"),
        ([CORPUS_PATH, "--key", KEY_PATHS[0], "--text-column", "txt"], "Did you mean 'text'?"),
    ],
)
def test_detect_reports_an_invalid_argument(cli, args, message):
    exit_code, stdout, stderr = cli("detect", *args)
    assert exit_code == 1
    assert stdout == ""
    assert message in stderr


def test_list_prints_every_plugin(cli):
    _, stdout, _ = cli("list")
    names_by_kind = dict(line.split(": ") for line in stdout.splitlines())
    assert names_by_kind["schemes"].startswith(
        "gumbel, kgw, substitution, synthid, unigram, waterfall, markllm:EWD"
    )
    assert names_by_kind["unlearners"] == "gradient_difference, npo"
    assert names_by_kind["attacks"] == "dipper, normalize, paraphrase, pegasus, synonyms, token_drop"
    assert len(names_by_kind["stages"].split()) == 7


def test_detect_imports_neither_torch_nor_the_hub_client(tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path / "copy")
    script = "import sys, watershed; watershed.detect('marked.jsonl', 'key-kgw.json'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=directory, text=True).split()
    assert "numba" in modules
    assert "torch" not in modules
    assert "transformers" not in modules
    assert "huggingface_hub" not in modules
