"""Parsing and validation of specs."""

import re
from typing import get_args

import pytest
from huggingface_hub import constants

from tests.support import tiny
from watershed import WatershedError, plugins
from watershed.benchmark.spec import Cell
from watershed.benchmark.spec.loading import read_spec
from watershed.common.config import Config

MINIMAL_SPEC = "corpus: {dataset: sotu}\ntrain: {model: m}\n"


def get_validation_error(directory, spec_yaml):
    """Return the error message for the invalid `spec_yaml`, without the file's path."""
    path = directory / "spec.yaml"
    path.write_text(spec_yaml)
    with pytest.raises(WatershedError) as error_info:
        read_spec(path)
    return str(error_info.value).replace(str(path), "")


@pytest.mark.parametrize(
    ("extra_yaml", "expected_message"),
    [
        (
            "splits:\n  trian: 4",
            ":4: splits.trian: unknown field. Did you mean 'train'? Valid: train, held_out,",
        ),
        (
            "watermark:\n\n  scheme: KGV",
            ":5: watermark.scheme: unknown scheme 'KGV'. Did you mean 'kgw'? Valid:",
        ),
        (
            "watermark:\n  params:\n    gama: 1",
            ":5: watermark.params.gama: unknown field. Did you mean 'gamma'?",
        ),
        ("owners: {by: domian}", "Did you mean 'domain'? Valid: column, domain, synthetic."),
        ("attacks:\n- token_drop\n- tokendrop", ":5: attacks.1.name: unknown attack 'tokendrop'. Did you"),
        ("audit: {alpha: 2}", ":3: audit.alpha: should be less than 1, not 2."),
        ("audit: 5", ":3: audit: must be a mapping, got 5. Valid: alpha,"),
        ("owners: {count: 2, non_members: 2}", "leaves no owner to train on"),
        ("watermark: {sampling: {temperature: 0}}", "watermark.sampling.temperature: should be greater"),
        ("watermark: {sampling: {top_k: 1}}", "cannot bias a single candidate"),
        ("watermark: {params: {delta: 0}}", "watermark.params.delta: should be greater than 0"),
        ("seed: 1\nseed: 2", ":4: seed is already on line 3"),
        ("seed: [1", "not valid YAML"),
        ("seed: !!python/name:os.getpid", "not valid YAML"),
        ("seed: &a [*a]", "nested 16 deep"),
        ("grid:\n  watermark.scheme:\n  - kgw\n  - kgv", ":6: grid.watermark.scheme.1: unknown scheme 'kgv'"),
        (
            "grid:\n  size:\n    big:\n      train: {epoch: 2}",
            ":6: grid.size.big.train.epoch: unknown field. Did you",
        ),
        (
            "grid:\n  watermak.scheme: [kgw]",
            ":4: grid.watermak.scheme.0: unknown field. Did you mean 'watermark'",
        ),
        ("grid: {seed: 3}", "give a list of values"),
        ("grid: {seed: [1, 1]}", "is duplicated"),
        (f"grid: {{seed: {list(range(40))}, train.epochs: {list(range(40))}}}", "may have 1,000 cells"),
        ("gird: {}", "Did you mean 'grid'"),
        ("reference: {data_aurc: {columns: [], rows: {}}}", "Did you mean 'data_auroc'"),
        ("unlearn: {methods: [nop]}", "Did you mean 'npo'"),
        ("attacks: [paraphrase, paraphrase]", "a unique label"),
        ("watermark: {run_tests: true}", "needs a corpus with tests"),
        ("name: ../elsewhere", ":3: name:"),
    ],
)
def test_validation_error_has_line_number_and_fix(tmp_path, extra_yaml, expected_message):
    assert expected_message in get_validation_error(tmp_path, MINIMAL_SPEC + extra_yaml)


def test_all_validation_errors_are_reported_in_one_message(tmp_path):
    message = get_validation_error(tmp_path, "corpus: {dataset: sotu}\nsed: 1\nsplits: {train: 0}")
    locations = [line.split(": ")[:2] for line in message.splitlines()]
    assert locations == [[":1", "train"], [":2", "sed"], [":3", "splits.train"]]


def test_invalid_spec_creates_no_output(cli, tmp_path):
    (tmp_path / "spec.yaml").write_text(MINIMAL_SPEC + "sed: 1")
    exit_code, stdout, stderr = cli("run", tmp_path / "spec.yaml", "--out", tmp_path / "out")
    assert exit_code == 1
    assert stdout == ""
    assert stderr.startswith("error: ")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(tiny.ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_example_spec_is_valid(path):
    assert {cell.seed for cell in read_spec(path, seed=7).cells.values()} == {7}


def test_grid_merges_mappings_and_replaces_other_values(tmp_path):
    grid = "grid:\n  watermark.scheme: [kgw, gumbel]\n  size: {a/b: {train: {epochs: 1}}, A-B: {attacks: []}}"
    (tmp_path / "spec.yaml").write_text(f"{MINIMAL_SPEC}attacks: [synonyms]\n{grid}")
    spec = read_spec(tmp_path / "spec.yaml")
    merged_cell = spec.cells["gumbel", "a/b"]
    assert merged_cell.train.model == "m"
    assert merged_cell.train.epochs == 1
    assert len(merged_cell.attacks) == 1
    assert merged_cell.watermark.params == {"context_width": 4}
    replaced_cell = spec.cells["kgw", "A-B"]
    assert replaced_cell.train.epochs == 3
    assert replaced_cell.attacks == []
    assert len({name.lower() for name in spec.cell_names if "/" not in name}) == 4


@pytest.mark.parametrize("name", ["c4", "blog", "code", "unlearning"])
def test_paper_spec_passes_offline_dry_run_and_reference_rows_exist(name, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    path = tiny.ROOT / f"examples/paper-{name}.yaml"
    spec = read_spec(path)
    exit_code, stdout, _ = cli("run", path, "--dry-run", "--out", tmp_path / "out")
    assert exit_code == 0
    assert not (tmp_path / "out").exists()
    summary_pattern = rf"Cells: {len(spec.cells)}\..*\n  tokens  \S+[MG] written.*\n  disk    \S+[GT]B"
    assert re.search(summary_pattern, stdout)

    row_names = {"base", "clean", "trained"}
    row_names.update(attack.title for cell in spec.cells.values() for attack in cell.attacks)
    for table_name, reference_table in spec.global_fields.reference.items():
        # The rows of this table are owners, which the spec does not list.
        if table_name == "volume":
            continue
        for row_key in reference_table.rows:
            row_labels = set(row_key.split(", "))
            assert any(row_labels <= {*cell_labels, *row_names} for cell_labels in spec.cells), row_key


def iter_field_names(annotation):
    """Yield the field names of every `Config` subclass that is reachable from the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, Config):
        for name, field in annotation.model_fields.items():
            yield name
            yield from iter_field_names(field.annotation)
    for type_argument in get_args(annotation):
        yield from iter_field_names(type_argument)


def test_every_field_is_documented():
    documentation = (tiny.ROOT / "docs/spec.md").read_text()
    config_types = [Cell]
    for kind in ("schemes", "attacks", "unlearners"):
        config_types.extend(
            plugins.load(kind, name) for name in plugins.list_plugin_names(kind) if ":" not in name
        )
    undocumented_names = [
        name
        for config_type in config_types
        for name in iter_field_names(config_type)
        if f"`{name}`" not in documentation and f".{name}`" not in documentation
    ]
    assert undocumented_names == []
