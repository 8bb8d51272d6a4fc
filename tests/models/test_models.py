"""Finding, fetching and loading models. The hub is a mock."""

import shutil
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from safetensors.torch import load_file, save_file

from senselens import load_model
from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.items import Item
from senselens.models import kernels
from senselens.models.catalogue import CATALOGUE, find_model
from senselens.models.fetch import fetch, fetch_model
from senselens.models.folders import folder_revision
from senselens.models.heads import output_projections
from senselens.models.load import load
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.sizes import estimate_billions
from senselens.models.trained_on import record_training, refuse_trained
from senselens.scoring.scorer import local_scorer, open_scorer
from tiny_models import FAMILIES, kept_model, question, resolve_folder, save_tiny


def scores(model):
    return local_scorer(model).score([question("The ice in the glass is", "cold", "on fire")])[0].scores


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


def test_a_hub_model_is_fetched_at_one_commit_without_pickles(hub, folder, tmp_path):
    for name in ("gpt2", "gpt-j-6b"):  # the second may be pickled, but here it has safetensors too
        fetch_model(tmp_path / "model.json", find_model(name))
        resolved, asked = read_resolved(tmp_path / "model.json"), hub.snapshot_download.call_args
        assert (resolved.source, resolved.revision, resolved.folder) == (
            CATALOGUE[name].id,
            "Mine",
            str(folder),
        )
        assert not any(pattern.endswith(".bin") for pattern in asked.kwargs["allow_patterns"])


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


def test_a_folders_revision_follows_its_weights_and_nothing_else(folder):
    before = resolve_folder(folder)
    (folder / "README.md").write_text("Notes")
    (folder / "model.safetensors").touch()
    assert (resolve_folder(folder), before.name) == (before, "mine")
    assert resolve_folder(save_tiny(folder, "gpt2", seed=1)).revision != before.revision


def test_pickled_weights_need_consent(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    spec = find_model(str(folder))
    with pytest.raises(UserError, match="allow_pickle: true"):
        fetch(spec)
    assert estimate_billions(spec) > 0
    assert np.array_equal(
        scores(load(fetch(replace(spec, allow_pickle=True)))), scores(load(kept_model("gpt2")))
    )


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: w for name, w in weights.items() if "ln_f" not in name}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_a_weight, "no weights for transformer.ln_f"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "Could not load"),
        (lambda folder: transformers.BartConfig().save_pretrained(folder), "encoder-decoder"),
        (
            lambda folder: (folder / "config.json").write_text('{"model_type": "gpt2", "n_layer": "2"}'),
            "n_layer",
        ),
        (shutil.rmtree, "is gone"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    resolved = resolve_folder(folder)
    damage(folder)
    with pytest.raises(UserError, match=message):
        load(replace(resolved, revision=folder_revision(folder)))


def test_weights_that_are_overwritten_during_a_job_change_no_score(folder, tmp_path):
    resolved, items = resolve_folder(folder), [question("Is it cold?", "yes", "no")]
    scorer = open_scorer(resolved)
    (before,) = scorer.score(items)
    other = save_tiny(tmp_path / "other", scorer.engine.model.config.model_type, seed=5)
    with (folder / "model.safetensors").open("r+b") as weights:  # as `cp` does it, into the same file
        weights.write((other / "model.safetensors").read_bytes())
    assert list(scorer.score(items)[0].scores) == list(before.scores)
    with pytest.raises(UserError, match="was changed or deleted during the run"):
        load(resolved)


def test_a_classifier_is_not_scored_as_a_language_model(folder):
    config = read_json(folder / "config.json") | {"architectures": ["GPTNeoForSequenceClassification"]}
    write_json(folder / "config.json", config)
    with pytest.raises(UserError, match="classifier would be ignored"):
        load(resolve_folder(folder))


def test_a_checkpoint_knows_its_training_items_under_another_template(folder):
    item = Item(0, "Question: {question}\nAnswer:", {"question": "Why?"}, ("this", "that"), 0)
    record_training(folder, resolve_folder(folder), [item])
    refuse_trained(resolve_folder(folder), [replace(item, fields={"question": "How?"})])
    with pytest.raises(UserError, match="was trained on 1 of"):
        refuse_trained(resolve_folder(folder), [replace(item, template="Q: {question}\nA:")])


def test_a_tokenizer_larger_than_its_model_is_refused(tmp_path):
    model = load(resolve_folder(save_tiny(tmp_path, "gpt2", vocab_size=260)))
    with pytest.raises(UserError, match=r"Row 0: .*260 tokens"):
        scores(model)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the message is the one for a CPU")
def test_a_model_too_large_is_refused_before_its_weights_are_read(folder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=16e9))
    transformers.LlamaConfig().save_pretrained(folder)  # 6.7 billion parameters
    with pytest.raises(UserError, match=r"needs 27 GB .* has 16 GB.* or a served model"):
        load(resolve_folder(folder))


def test_half_precision_weights_are_computed_in_float32(folder):
    transformers.AutoModelForCausalLM.from_pretrained(folder).half().save_pretrained(folder)
    assert {weight.dtype for weight in load(resolve_folder(folder)).network.parameters()} == {torch.float32}


def test_a_served_model_has_no_weights():
    with pytest.raises(UserError, match="needs its weights"):
        load(ResolvedModel("far", "server", "far", url="http://127.0.0.1/v1"))


def test_random_weights_follow_their_seed():
    resolved = fetch(find_model("tiny-neo"))
    first, again, other = (scores(load(resolved, random_seed=seed)) for seed in (None, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert not np.allclose(scores(load(kept_model("gpt2"), random_seed=0)), scores(load(kept_model("gpt2"))))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_head_that_is_off_passes_nothing_on(family):
    by_hand = load(kept_model(family))
    whole, weight = scores(by_hand), output_projections(by_hand.network)[1].weight.data
    (weight.t() if family == "gpt2" else weight)[:, 16:24] = 0
    expected = scores(by_hand)
    assert scores(load(replace(kept_model(family), heads_off=((1, 2),)))) == pytest.approx(expected, abs=1e-5)
    assert np.abs(whole - expected).max() > 0.01


@pytest.mark.parametrize("head", [(2, 0), (0, 4), (-1, 0)])
def test_a_head_that_does_not_exist_is_refused(head):
    with pytest.raises(UserError, match="2 layers of 4 heads"):
        load(replace(kept_model("gpt2"), heads_off=(head,)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 5)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_fast_matrix_product_and_its_gradients_equal_torchs(shape, transposed, monkeypatch):
    """Tiny models' matrices are too small to take this way."""
    monkeypatch.setattr(kernels, "uses_onednn", torch.backends.mkldnn.is_available)
    torch.manual_seed(0)
    weight = torch.randn(256, 300).t() if transposed else torch.randn(300, 256)
    assert weight.numel() >= kernels.SMALLEST_WEIGHT
    leaves = [tensor.requires_grad_() for tensor in (torch.randn(*shape, 256), weight, torch.randn(300))]
    for reduce in (torch.sum, lambda output: output.cos().mean(0).sum()):  # a sum's gradient has no strides
        outputs = [linear(*leaves) for linear in (kernels.linear, torch.nn.functional.linear)]
        found, expected = ([output, *torch.autograd.grad(reduce(output), leaves)] for output in outputs)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_onednn_can_be_switched_off_and_is_not_used_if_its_operator_is_gone(monkeypatch):
    monkeypatch.setenv("SENSELENS_ONEDNN", "0")
    assert not kernels.uses_onednn.__wrapped__()
    monkeypatch.setenv("SENSELENS_ONEDNN", "1")
    monkeypatch.setattr(kernels, "onednn", lambda *_: torch.ops.mkldnn.no_such_operator())
    assert not kernels.uses_onednn.__wrapped__()


def test_pythias_training_checkpoints_may_be_pickles(hub):
    hub.model_info.return_value.siblings = [SimpleNamespace(rfilename="pytorch_model.bin")]
    fetch(replace(find_model("EleutherAI/pythia-160m"), revision="step1000"))
    assert "pytorch_model.bin" in hub.snapshot_download.call_args.kwargs["allow_patterns"]


def test_a_folders_size_is_counted_from_its_files_whatever_their_precision(folder):
    assert estimate_billions(find_model(str(folder))) * 1e9 == pytest.approx(
        load(kept_model("gpt2")).network.num_parameters()
    )


@pytest.mark.parametrize(
    ("stored", "has_gpu", "expected"),
    [("bfloat16", True, "bfloat16"), ("bfloat16", False, "float32"), ("float16", True, "float32")],
)
def test_auto_is_bfloat16_only_on_a_gpu_and_if_the_checkpoint_stores_it(
    tmp_path, monkeypatch, stored, has_gpu, expected
):
    config = save_tiny(tmp_path, "llama") / "config.json"
    config.write_text(config.read_text().replace("float32", stored))
    monkeypatch.setattr("senselens.models.precision.has_bfloat16_gpu", lambda: has_gpu)
    model = load_model(tmp_path).scorer.engine.model
    assert (
        model.provenance["dtype"]
        == expected
        == str(model.network.lm_head.weight.dtype).removeprefix("torch.")
    )
