"""The model and the size that a name stands for."""

import pytest

from senselens.errors import UserError
from senselens.models.catalogue import find_model
from senselens.models.sizes import estimate_billions


@pytest.mark.parametrize(
    ("text", "name", "source", "billions"),
    [
        ("GPT-Neo-1.3B", "gpt-neo-1.3b", "EleutherAI/gpt-neo-1.3B", 1.3),
        ("eleutherai/gpt-neo-125M", "gpt-neo-125m", "EleutherAI/gpt-neo-125m", 0.125),
        ("tiny-neo", "tiny-neo", "tiny-neo", 0),
    ],
)
def test_names_and_sizes(text, name, source, billions):
    spec = find_model(text)
    assert (spec.name, spec.source, estimate_billions(spec)) == (name, source, billions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpt-neo-125", "Did you mean 'gpt-neo-125m'"),
        ("gpt-3", "never released"),
        ("gpt-neo-350m", "give its folder"),
        ("./no/such/folder", "no config.json"),
    ],
)
def test_unknown_models(text, message):
    with pytest.raises(UserError, match=message):
        find_model(text)
