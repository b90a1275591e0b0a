"""Fixtures and options that all tests share."""

import gc
import threading
from functools import partial

import pytest
import transformers
from hypothesis import settings

from tests.support import tgi, tiny
from watershed.cli.main import main
from watershed.common.tokenizer import KeyTokenizer

pytest_plugins = ["tests.support.auditing"]

SLOWEST_FILES = ("test_calibration.py", "test_grid.py", "test_install.py")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _tuned_process():
    """Use the garbage collection threshold and the log level of the command line.

    Otherwise the engine changes the log level for each forward pass, which visits every imported logger.
    """
    gc.freeze()
    gc.set_threshold(20_000)
    transformers.logging.set_verbosity_error()
    yield
    # Torch's extension modules would report frozen objects as leaks at exit.
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def _isolated_mlflow():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        yield


@pytest.fixture(scope="session", autouse=True)
def _isolated_session_key_state(tmp_path_factory):
    """Keep fixtures with a wider scope than one test out of the user's state directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _isolated_test_key_state(tmp_path_factory, monkeypatch):
    """Give each test a new state directory, because tests reuse seeded keys with new ledgers."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def embedder_directory(tmp_path_factory):
    return tiny.save_embedder(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def key_tokenizer(model_directory):
    return KeyTokenizer.read(model_directory / "tokenizer.json")


@pytest.fixture(scope="session")
def write_spec(model_directory, embedder_directory):
    return partial(tiny.write_spec, model=model_directory, embedder=embedder_directory)


@pytest.fixture(scope="session")
def write_small_spec(write_spec):
    """Like `write_spec`, for tests that assert nothing about verdicts. The spec still uses every stage."""

    def write_spec_with_defaults(directory, splits=(), train=(), **overrides):
        splits = {"train": 6, "held_out": 1} | dict(splits)
        train = {"epochs": 1, "clean_control": False} | dict(train)
        return write_spec(directory, splits=splits, train=train, **overrides)

    return write_spec_with_defaults


@pytest.fixture
def serve_tgi(model_directory):
    """A function that starts a fake TGI server. The servers stop when the test ends."""
    servers = []

    def start_server(model=model_directory, **options):
        server = tgi.FakeTGIServer(model, **options)
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        return server

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def cli(capsys):
    """A function that runs a command, and returns its exit status, standard output and standard error."""

    def run_command(*args):
        capsys.readouterr()
        status = main(list(map(str, args)))
        captured = capsys.readouterr()
        return status, captured.out, captured.err

    return run_command


def is_cluster_test(item):
    return item.path.parent.name == "integration"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each file in one xdist worker, so that its fixtures are built once, and start the slowest first.

    The cluster's integration tests form one group, because they share one stack.
    """
    for item in items:
        if is_cluster_test(item):
            item.add_marker(pytest.mark.xdist_group("cluster"))
            # The timeout of the first test includes the start of the stack.
            item.add_marker(pytest.mark.timeout(900))
        else:
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
    items.sort(key=lambda item: (not is_cluster_test(item), item.path.name not in SLOWEST_FILES))


def pytest_addoption(parser):
    parser.addoption("--schedules", type=int, default=2, help="the number of seeded fault schedules to run")
