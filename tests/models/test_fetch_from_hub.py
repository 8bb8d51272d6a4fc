"""Fetching a model from the hub, which is a mock."""

import shutil
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from senselens.errors import UserError
from senselens.models.catalogue import CATALOGUE, find_model
from senselens.models.fetch import fetch, fetch_model
from senselens.models.resolved import read_resolved
from tiny_models import kept_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(kept_model("gpt2").folder, tmp_path / "Mine")


@pytest.fixture
def hub(monkeypatch, folder):
    """A hub whose every model is `folder`, at the commit `Mine`."""
    files = [SimpleNamespace(rfilename=name) for name in ("model.safetensors", "pytorch_model.bin")]
    hub = MagicMock()
    hub.model_info.return_value = SimpleNamespace(sha=folder.name, siblings=files)
    hub.snapshot_download.return_value = str(folder)
    hub.is_offline_mode.return_value = False
    for name in ("model_info", "snapshot_download", "is_offline_mode"):
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    return hub


def test_a_hub_model_is_fetched_at_one_commit_without_pickles(hub, folder, tmp_path):
    for name in ("gpt2", "gpt-j-6b"):  # the second may be pickled, but here it has safetensors too
        fetch_model(tmp_path / "model.json", find_model(name))
        resolved, request = read_resolved(tmp_path / "model.json"), hub.snapshot_download.call_args
        assert (resolved.source, resolved.revision, resolved.folder) == (
            CATALOGUE[name].id,
            "Mine",
            str(folder),
        )
        assert not any(pattern.endswith(".bin") for pattern in request.kwargs["allow_patterns"])


def test_a_conversion_is_announced(hub, capsys):
    assert "third party" in fetch(find_model("llama-1-7b")).note
    assert "third party" in capsys.readouterr().err


@pytest.mark.parametrize("call", ["model_info", "snapshot_download"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (GatedRepoError, "is gated.*HF_TOKEN"),
        (RepositoryNotFoundError, "has no model meta-llama/Llama-2-7b-hf"),
        (RevisionNotFoundError, "no revision 'v9'"),
        (ConnectionError, "no route.*HF_HUB_OFFLINE=1"),
    ],
)
def test_hub_faults_say_what_to_do(hub, call, error, message):
    extra = {} if error is ConnectionError else {"response": MagicMock()}
    getattr(hub, call).side_effect = error("no route", **extra)
    with pytest.raises(UserError, match=message):
        fetch(replace(find_model("llama-2-7b"), revision="v9"))


def test_offline_the_hub_is_not_asked(hub):
    hub.is_offline_mode.return_value = True
    assert fetch(find_model("gpt2")).revision == "Mine"
    hub.model_info.assert_not_called()


def test_pythias_training_checkpoints_may_be_pickles(hub):
    hub.model_info.return_value.siblings = [SimpleNamespace(rfilename="pytorch_model.bin")]
    fetch(replace(find_model("EleutherAI/pythia-160m"), revision="step1000"))
    assert "pytorch_model.bin" in hub.snapshot_download.call_args.kwargs["allow_patterns"]
