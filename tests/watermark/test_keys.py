"""Tests the generation, storage and validation of keys."""

import json
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

import watershed
from tests.support import tiny
from tests.support.inputs import make_keys
from tests.support.toy import TOKENIZER
from watershed import WatershedError, plugins
from watershed.schemes.kgw import KGW
from watershed.watermark.key_file import get_key_path, read_keys, write_keys

STORED_DIRECTORY = tiny.ROOT / "tests/stored/v1"


@pytest.fixture
def key_file(tmp_path, model_directory):
    return watershed.keygen("Ash", tmp_path / "keys", scheme="kgw", model=str(model_directory))[0]


def test_keygen_writes_private_distinct_keys_and_one_tokenizer(cli, tmp_path, model_directory):
    options = ["--scheme", "synthid", "--param", "layers=12", "--model", model_directory, "--out", tmp_path]
    exit_code, stdout, stderr = cli("keygen", "--owner", "A", "B", "--owner", "C", *options)
    keys = read_keys([tmp_path])
    assert exit_code == 0
    assert stdout.split() == [str(tmp_path / f"{owner}.key") for owner in "ABC"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert len(list(tmp_path.iterdir())) == 4
    assert len({key.secret for key in keys}) == 3
    for key in keys:
        assert len(key.secret) == 32
        assert key.scheme.layers == 12
        assert key.benchmark is False
        assert key.secret.hex() not in stdout + stderr
        assert repr(key.secret) not in repr(key)


def test_keygen_writes_nothing_if_a_key_file_exists(key_file, model_directory):
    original_contents = {path: path.read_bytes() for path in key_file.parent.iterdir()}
    with pytest.raises(WatershedError, match="never overwritten"):
        watershed.keygen(["Birch", "Ash"], key_file.parent, model=str(model_directory))
    assert {path: path.read_bytes() for path in key_file.parent.iterdir()} == original_contents


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scheme", "kwg"], "Did you mean 'kgw'?"),
        (["--scheme", "kgw", "--param", "gama=0.5"], "Did you mean 'gamma'?"),
        (["--scheme", "kgw", "--param", "delta=0"], "greater than 0"),
        (["--owner", "a"], "Duplicate owner name"),
        (["--owner", " "], "name is empty"),
        (["--model", "/no/such/directory"], "neither a directory nor a Hub model"),
    ],
)
def test_keygen_reports_an_invalid_option(cli, tmp_path, options, message):
    exit_code, stdout, stderr = cli("keygen", "--owner", "A", "--out", tmp_path, *options)
    assert exit_code == 1
    assert stdout == ""
    assert list(tmp_path.iterdir()) == []
    assert message in stderr


@given(st.text(min_size=1, max_size=300) | st.sampled_from(["../x", "a/b", ".", "/etc/x"]))
def test_key_path_is_inside_the_directory_for_any_owner_name(owner):
    path = get_key_path(tiny.ROOT, owner)
    assert path.resolve().parent == tiny.ROOT.resolve()
    assert len(path.name.encode()) < 200


@pytest.mark.parametrize(
    ("modified_fields", "message"),
    [
        ({"params": {"gamma": 0.5}}, "was changed"),
        ({"secret": "00" * 32}, "was changed"),
        ({"scheme": "unigram"}, "was changed"),
        ({"owner": "Birch"}, "was changed"),
        ({"benchmark": True}, "was changed"),
        ({"model": "another"}, "was changed"),
        ({"format_version": 1}, "was changed"),
        ({"format_version": 3}, "Upgrade Watershed"),
    ],
)
def test_modified_key_file_is_rejected_without_quoting_the_secret(key_file, modified_fields, message):
    content = json.loads(key_file.read_text())
    key_file.write_text(json.dumps(content | modified_fields))
    with pytest.raises(WatershedError, match=message) as raised:
        read_keys([key_file])
    assert content["secret"] not in str(raised.value)


def test_benchmark_key_cannot_be_edited_into_an_owner_key(tmp_path):
    (path,) = write_keys(make_keys(1, "kgw", TOKENIZER), tmp_path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"benchmark": False, "owner": "Ash"}))
    with pytest.raises(WatershedError, match="was changed"):
        read_keys([path])


def test_new_scheme_parameter_with_a_default_does_not_change_fingerprints(key_file, monkeypatch):
    class ExtendedKGW(KGW):
        new_parameter: int = 0

    paths = [key_file, STORED_DIRECTORY / "key-kgw.json"]
    expected = [key.fingerprint for key in read_keys(paths)]
    monkeypatch.setattr(plugins, "load", lambda *_: ExtendedKGW)
    assert [key.fingerprint for key in read_keys(paths)] == expected


def test_key_with_a_replaced_tokenizer_is_rejected(key_file):
    next(key_file.parent.glob("tokenizer-*")).write_bytes(TOKENIZER.data)
    with pytest.raises(WatershedError, match="is missing or does not match its digest"):
        read_keys([key_file])


def test_read_keys_removes_duplicates(key_file):
    assert len(read_keys([key_file, key_file.parent])) == 1


def flip_coins(key, nonce, count):
    return [key.publishes_first(nonce, str(index)) for index in range(count)]


def test_coins_are_fair_and_depend_on_key_and_nonce():
    first_key, second_key = make_keys(2, "kgw", TOKENIZER)
    coins = flip_coins(first_key, "x", 4000)
    assert 1850 < sum(coins) < 2150
    for independent_coins in (flip_coins(first_key, "y", 4000), flip_coins(second_key, "x", 4000)):
        match_count = sum(first == second for first, second in zip(coins, independent_coins, strict=True))
        assert 1850 < match_count < 2150


def test_stored_keys_reproduce_their_scores_and_coins():
    """Never regenerate the stored files: they represent keys and releases that users already have."""
    corpus_path = STORED_DIRECTORY / "marked.jsonl"
    expected_rows = [json.loads(line) for line in corpus_path.read_text().splitlines()]
    key_paths = sorted(STORED_DIRECTORY.glob("key-*.json"))
    detections = {row.id: row for row in watershed.detect(corpus_path, key_paths) if row.id == row.owner}
    assert len(expected_rows) == 5
    assert len(key_paths) == 5
    for expected, key in zip(expected_rows, read_keys(key_paths), strict=True):
        detection = detections[expected["id"]]
        assert detection.z == pytest.approx(expected["z"])
        assert detection.p_value < 1e-6
        assert flip_coins(key, "nonce", 16) == [bool(coin) for coin in expected["coins"]]


def test_copies_for_a_replacement_stage_keep_their_fingerprints(key_file, tmp_path):
    keys = [*make_keys(1, "kgw", TOKENIZER), *read_keys([key_file, STORED_DIRECTORY / "key-kgw.json"])]
    copies = read_keys(write_keys(keys, tmp_path / "copies", keep_fingerprints=True))
    assert [key.fingerprint for key in copies] == [key.fingerprint for key in keys]
