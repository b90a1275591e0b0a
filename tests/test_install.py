"""Installs Watershed as a user would, into new environments, and runs it outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import suppress
from importlib import metadata
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import watershed
from tests.support import tiny
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model, run_toy_server
from watershed import plugins

UV = Path(sys.executable).with_name("uv")
PROJECT = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]


def run_command(*command, cwd):
    """Run `command` in `cwd`, assert that it succeeds, and return its standard output."""
    # PYTHONDONTWRITEBYTECODE would make every process compile torch again.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A Git repository with a copy of the working tree, so that uncommitted changes are tested."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_command("git", "ls-files", "-co", "--exclude-standard", cwd=tiny.ROOT).splitlines():
        if (tiny.ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(tiny.ROOT / name, directory / name)
    run_command("git", "init", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run_command("git", *identity, "commit", "-m", "All", cwd=directory)
    return directory


def reuse_bytecode(environment):
    """Link this environment's bytecode into `environment`, because compiling it again takes a minute.

    Python ignores a cached file whose source has another size or modification time.
    """
    source_root = Path(sysconfig.get_path("purelib"))
    target_root = environment / source_root.relative_to(sys.prefix)
    for directory in [path for path, _, _ in os.walk(target_root)]:
        cache_directory = source_root / Path(directory).relative_to(target_root) / "__pycache__"
        if cache_directory.is_dir():
            with suppress(shutil.Error):  # A package may ship some bytecode of its own.
                target = Path(directory, "__pycache__")
                shutil.copytree(cache_directory, target, copy_function=os.symlink, dirs_exist_ok=True)


def install_package(directory, *arguments):
    """Install into a new environment with no lock file, and return the path of its `watershed` command."""
    run_command(UV, "venv", "--python", sys.executable, "env", cwd=directory)
    run_command(UV, "pip", "install", "--python", "env", *arguments, cwd=directory)
    reuse_bytecode(directory / "env")
    return directory / "env/bin/watershed"


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(UV, "build", "--out-dir", directory, cwd=repository)
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize(
    ("source", "resolution"), [("wheel", "lowest-direct"), ("wheel", "highest"), ("git", "highest")]
)
def test_base_package_runs_its_commands(repository, wheel, tmp_path, model_directory, source, resolution):
    package = wheel if source == "wheel" else f"watershed-audit @ git+{repository.as_uri()}"
    # `lowest-direct` applies only to requirements on the command line.
    dependencies = PROJECT["dependencies"] if resolution == "lowest-direct" else []
    command = install_package(tmp_path, "--resolution", resolution, package, *dependencies)

    run_command(
        command, "keygen", "--owner", "Birch", "--model", model_directory, "--out", "new", cwd=tmp_path
    )
    assert (tmp_path / "new/Birch.key").exists()

    # Equal z-scores require equal token ids.
    stored = tiny.ROOT / "tests/stored/v1"
    key_files = sorted(stored.glob("key-*.json"))
    output = run_command(
        command, "detect", stored / "marked.jsonl", "--json", "--key", *key_files, cwd=tmp_path
    )
    rows = map(json.loads, output.splitlines())
    expected_rows = map(json.loads, (stored / "marked.jsonl").read_text().splitlines())
    expected = {row["id"]: row["z"] for row in expected_rows}
    assert {row["id"]: row["z"] for row in rows if row["id"] == row["owner"]} == pytest.approx(expected)
    corpus = tiny.write_jsonl(
        tmp_path / "corpus.jsonl", [{"text": "Naïve <|end|> " + tiny.make_sentences(1)[0]}]
    )
    (expected_row,) = watershed.detect(corpus, tmp_path / "new")
    row = json.loads(run_command(command, "detect", corpus, "--json", "--key", "new", cwd=tmp_path))
    assert row == pytest.approx(expected_row._asdict())

    owner = make_owner(tmp_path, "Ash")
    owner_options = ["--key", owner.key, "--ledger", owner.ledger]
    with run_toy_server(make_memorizing_model(owner.release)) as endpoint:
        suspect_options = ["--openai", endpoint.url, "--name", "toy", "--max-queries", "200"]
        output = run_command(command, "audit", *owner_options, *suspect_options, "--json", cwd=tmp_path)
    assert json.loads(output)["owners"][0]["verdict"] == "detected"
    assert "Verified" in run_command(command, "verify", "runs/audit", *owner_options, cwd=tmp_path)
    sealed_options = ["--key", stored / "sealed/key.json", "--ledger", stored / "sealed/Ash.ledger"]
    assert "Verified" in run_command(
        command, "verify", stored / "sealed/bundle.zip", *sealed_options, cwd=tmp_path
    )


def test_every_dependency_has_a_lower_and_an_upper_bound():
    extras = PROJECT["optional-dependencies"].values()
    for requirement in map(Requirement, chain(PROJECT["dependencies"], *extras)):
        if requirement.name != PROJECT["name"]:
            operators = {specifier.operator for specifier in requirement.specifier}
            assert operators in ({"=="}, {">=", "<"}), requirement


@pytest.fixture(scope="module")
def command_with_extras(repository, wheel, tmp_path_factory):
    """The command of an environment with every extra, and with the guide's plugin as a separate package."""
    directory = tmp_path_factory.mktemp("extras")
    return install_package(directory, f"{wheel}[all]", repository / "examples/plugin")


def test_wheel_runs_a_spec_only_with_extras(wheel, command_with_extras, tmp_path, write_spec):
    spec = write_spec(tmp_path)
    (tmp_path / "base").mkdir()
    base_command = install_package(tmp_path / "base", wheel)
    result = subprocess.run([base_command, "run", spec], capture_output=True, text=True)
    assert result.returncode == 1
    assert "Install Watershed with the extra" in result.stderr

    assert "ramp" in run_command(command_with_extras, "list", cwd=tmp_path)
    spec = write_spec(tmp_path, watermark={"scheme": "ramp", "params": {"slope": 6}})
    run_command(command_with_extras, "run", spec, cwd=tmp_path)
    results = json.loads((tmp_path / "runs/tiny/results.json").read_bytes())
    assert tiny.get_verdicts_by_model(results)["trained"] == {
        "Ash": "detected",
        "Birch": "detected",
        "Cedar": "not_detected",
    }
    assert results["data_side"]["release"]["auroc"]["value"] > 0.9
    assert (tmp_path / "runs/tiny/mlflow.db").exists()


def test_wheel_runs_tiny_example_on_real_models(repository, command_with_extras, tmp_path):
    spec = shutil.copy(repository / "examples/tiny.yaml", tmp_path)
    output = run_command(command_with_extras, "run", spec, cwd=tmp_path)
    results = json.loads((tmp_path / "runs/tiny/results.json").read_bytes())
    assert "Report: runs/tiny/report.html" in output
    assert results["marking"]["mean_similarity"] > 0.7
    assert "detected" not in tiny.get_verdicts_by_model(results)["base"].values()


def test_plugin_guide_contains_example_plugin_source():
    plugin_source = (tiny.ROOT / "examples/plugin/watershed_ramp.py").read_text()
    assert plugin_source in (tiny.ROOT / "docs/plugins.md").read_text()


def iter_extra_requirements(distribution, extra):
    """Yield the names that `distribution[extra]` requires, following references to its other extras."""
    for requirement in map(Requirement, metadata.requires(distribution) or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        yield canonicalize_name(requirement.name)
        if requirement.name == distribution:
            for nested_extra in requirement.extras:
                yield from iter_extra_requirements(distribution, nested_extra)


@pytest.mark.parametrize("stage", plugins.list_plugin_names("stages"))
def test_stage_extra_provides_required_modules(stage):
    requirements = set(iter_extra_requirements("watershed-audit", stage))
    providers = metadata.packages_distributions()
    for module in plugins.load("stages", stage).requires:
        assert requirements & set(map(canonicalize_name, providers[module])), module
