"""A network is built with the values that its config.json states."""

import pytest

from saved_models import copy_of, expected, network_in, scores
from senselens.errors import UserError
from senselens.files import read_json, write_json
from tiny_models import make_tokenizer, save_tiny


@pytest.mark.parametrize(
    ("family", "saved"),
    [("qwen3", {"rope_theta": 50.0}), ("phi", {"rope_theta": 1e4, "partial_rotary_factor": 1.0})],
)
def test_a_rope_scaling_keeps_the_other_rope_parameters(tmp_path, family, saved):
    scaling, tokenizer = {"rope_type": "linear", "factor": 2.0}, make_tokenizer(family)
    path = save_tiny(tmp_path, family) / "config.json"
    config = {key: value for key, value in read_json(path).items() if key not in saved}
    write_json(path, config | saved | {"rope_parameters": saved | scaling})
    meant = expected(network_in(tmp_path), tokenizer)
    write_json(path, config | {"rope_parameters": saved | {"rope_type": "default"}, "rope_scaling": scaling})
    assert scores(tmp_path) == meant != expected(network_in(tmp_path), tokenizer)


def test_a_value_that_transformers_would_ignore_is_refused(tmp_path):
    path = copy_of(tmp_path) / "config.json"
    write_json(path, read_json(path) | {"rope_theta": 500000})
    with pytest.raises(UserError, match="has rope_theta 500000, but transformers would use 10000"):
        scores(path.parent)
