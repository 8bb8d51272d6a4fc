"""How a config's files and the command line's settings are read and joined."""

import re

import pytest

from senselens.errors import UserError
from senselens.files.code_hash import PACKAGE
from senselens.workflow.read_config import WholeConfig, read_config


def test_the_commented_config_holds_the_defaults(tmp_path):
    template = PACKAGE / "init.yaml"
    assert read_config([template], {}) == WholeConfig(stages=["accuracy"])
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^# (?=\w+:( +#.*)?$|  )", "", template.read_text()))
    stages = ["accuracy", "audit", "robustness", "attention", "pruning", "probing", "patching"]
    assert read_config([tmp_path / "all.yaml"], {}) == WholeConfig(stages=stages)


def test_later_layers_win_and_lists_are_replaced(tmp_path):
    (tmp_path / "own.yaml").write_bytes(
        "\ufeffshots: [1, 2]\r\nseed: 3\r\npruning: {items: 7}\r\nprobing:\r\n".encode()
    )
    config = read_config([tmp_path / "own.yaml"], {"shots": 5, "pruning": {"order_items": "9"}})
    assert (config.shots, config.seed, config.pruning.items, config.pruning.order_items) == ([5], 3, 7, 9)


def test_one_entry_is_replaced_whole_and_null_works_at_any_depth(tmp_path):
    (tmp_path / "own.yaml").write_text("models: {name: less, id: gpt2, heads_off: [[5, 5]]}")
    overrides = {"models": {"id": "gpt2"}, "accuracy": {"shards": "null"}}
    config = read_config([tmp_path / "own.yaml"], overrides)
    assert (config.models[0].name, config.models[0].heads_off, config.accuracy.shards) == (None, [], None)


def test_broken_yaml_names_the_file_and_line(tmp_path):
    (tmp_path / "c.yaml").write_text("seed: 1\nmodels: [a\n")
    with pytest.raises(UserError, match=r"(?s)c\.yaml is not valid YAML.*line 2"):
        read_config([tmp_path / "c.yaml"], {})


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("limit: 20\nseed: 1\nlimit: null\n")
    with pytest.raises(UserError, match=r"(?s)`limit` is set twice.*line 3"):
        read_config([tmp_path / "c.yaml"], {})
