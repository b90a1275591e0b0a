"""Model fixtures for the engine's tests."""

import pytest
import transformers

from tests.support import tiny
from tests.support.engine import load_model


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def model_and_reference(request, tmp_path_factory):
    """A model of each family, loaded by the engine and by transformers."""
    directory = tiny.save_model(tmp_path_factory.mktemp(request.param), request.param)
    model = load_model(directory)
    reference = transformers.AutoModelForCausalLM.from_pretrained(directory, attn_implementation="eager")
    return model, reference.eval()


@pytest.fixture
def model(model_directory):
    return load_model(model_directory)
