"""A folder's tokenizer and chat settings are found beside its weights."""

import pytest

from saved_models import TOKENIZER, copy_of, expected, network_in, scores
from senselens.errors import UserError
from senselens.files import write_json
from senselens.models.catalogue import from_folder
from senselens.models.fetch import local_files
from tiny_models import CHAT_TEMPLATE, save_tiny


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


def test_a_checkpoint_takes_its_parents_tokenizer_or_a_named_one(base, tmp_path, capsys):
    network = network_in(base)
    network.save_pretrained(tmp_path / "run/checkpoint-5")
    with pytest.raises(UserError, match=r"has no tokenizer\. Name one in `tokenizer`"):
        scores(tmp_path / "run/checkpoint-5")
    assert scores(tmp_path / "run/checkpoint-5", tokenizer=base) == expected(network)
    TOKENIZER.save_pretrained(tmp_path / "run")
    assert scores(tmp_path / "run/checkpoint-5") == expected(network)
    assert f"uses the one in {tmp_path / 'run'}" in capsys.readouterr().err


def test_only_this_workflows_training_record_sets_the_chat_and_is_watched(tmp_path):
    (save_tiny(tmp_path, "llama") / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    plain, spec = scores(tmp_path), from_folder(str(tmp_path))
    for foreign in ({"system": {"gpu": "A100"}}, [{"loss": 1}]):
        write_json(tmp_path / "training.json", foreign)
        assert scores(tmp_path) == plain
    write_json(
        tmp_path / "training.json", {"format_version": 1, "items_sha256": "", "chat": True, "system": "Hi."}
    )
    assert (
        scores(tmp_path) == scores(tmp_path, chat=True) == scores(tmp_path, chat=True, system="Hi.") != plain
    )
    assert {"training.json", "chat_template.jinja"} <= {path.name for path in local_files(spec)}
