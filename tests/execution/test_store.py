"""Tests the local store, task ids and Parquet tables."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watershed import WatershedError
from watershed.common import parquet
from watershed.contracts.v1.stages_pb2 import AttackParams
from watershed.contracts.v1.tables_pb2 import PairLogprobs
from watershed.contracts.v1.task_pb2 import Artifact, Record, Task
from watershed.execution.store import DirectoryStore
from watershed.execution.task import make_tasks


@pytest.fixture
def store(tmp_path):
    return DirectoryStore(tmp_path / "store")


@pytest.fixture
def artifact(store, tmp_path):
    (tmp_path / "file").write_text("content")
    return store.put(tmp_path / "file", "public")


def test_artifact_is_deduplicated_and_outlives_its_source_file(store, artifact, tmp_path):
    assert store.put(tmp_path / "file", "public", move=True) == artifact
    store.fetch({"a/b": artifact}, tmp_path / "in")
    assert (tmp_path / "in/a/b").read_text() == "content"
    assert len(list((store.root / "artifacts").iterdir())) == 1


@pytest.mark.parametrize("relative_path", ["../a", "a/../../b", "/a", ""])
def test_fetch_rejects_a_path_outside_the_directory(store, artifact, tmp_path, relative_path):
    with pytest.raises(WatershedError, match="not a normalized relative path"):
        store.fetch({relative_path: artifact}, tmp_path / "in")


def check_first_writer_wins(store):
    """Assert that concurrent commits of one task to `store` all return the stored record."""
    writer_count = 8
    with ThreadPoolExecutor(writer_count) as pool:
        for task_index in range(20):
            task = Task(id=str(task_index), stage="attacker")
            records = [Record(seconds=writer_index) for writer_index in range(writer_count)]
            committed_records = list(pool.map(store.commit_record, [task] * writer_count, records))
            assert committed_records == [store.get_record(task)] * writer_count


def test_concurrent_commits_return_the_first_record(store):
    check_first_writer_wins(store)


@pytest.mark.parametrize("fault", ["missing output", "corrupt record"])
def test_invalid_record_is_ignored_and_replaced(store, artifact, fault):
    store.commit_record(Task(id="t"), Record(outputs={"a": artifact}))
    if fault == "missing output":
        store.get_artifact_path(artifact).unlink()
    else:
        (store.root / "records/t.json").write_text("{")
    assert store.get_record(Task(id="t")) is None
    store.commit_record(Task(id="t"), Record(seconds=2))
    assert store.get_record(Task(id="t")).seconds == 2


def test_record_with_a_newer_format_version_is_rejected(store):
    store.commit_record(Task(id="t"), Record())
    (store.root / "records/t.json").write_text('{"formatVersion": 2}')
    with pytest.raises(WatershedError, match="Upgrade"):
        store.get_record(Task(id="t"))


def compute_task_id(label="a", seed=0, input_name="texts", digest="0", implementation=""):
    shard_inputs = [{input_name: Artifact(digest=digest)}]
    (task,) = make_tasks("attacker", label, AttackParams(seed=seed), shard_inputs, implementation)
    return task.id


def test_task_id_does_not_depend_on_the_label():
    assert compute_task_id() == compute_task_id(label="b")


def test_task_id_depends_on_code_parameters_and_inputs():
    task_ids = [
        compute_task_id(),
        compute_task_id(seed=1),
        compute_task_id(input_name="b"),
        compute_task_id(digest="1"),
        compute_task_id(implementation="c"),
    ]
    assert len(set(task_ids)) == len(task_ids)


@given(st.lists(st.builds(PairLogprobs, id=st.text(), first=st.lists(st.floats(-9, 0, width=32)))))
def test_rows_round_trip_through_parquet(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "a.parquet"
    parquet.write_rows(path, PairLogprobs, rows)
    assert parquet.read_rows(path, PairLogprobs) == rows
