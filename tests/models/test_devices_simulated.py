"""Where a model goes and how much memory it takes, on a simulated GPU."""

import pytest

import senselens
from senselens.errors import UserError
from senselens.models.devices import release_memory
from senselens.models.load import load
from senselens.scoring.scorer import local_scorer
from simulated_gpu import simulated, weight_bytes
from tiny_models import kept_model, save_in_bfloat16

WIDE = {"hidden_size": 256, "intermediate_size": 1024}  # 7 MB, as nvidia-smi counts whole megabytes


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_second_model_gets_the_memory_of_the_first(kind):
    resolved = kept_model("llama", **WIDE)
    with simulated(kind, memory=int(1.5 * weight_bytes(resolved))) as gpu:
        for seed in (None, 1, None):
            network = load(resolved, random_seed=seed).network
            assert network.device.type == kind
            vars(network)["itself"] = network  # as hooks and a Trainer do, so only a collection frees it
            del network
    assert gpu.peak[0] < gpu.memory


def test_a_model_that_is_still_used_counts_as_taken():
    resolved = kept_model("llama", **WIDE)
    with simulated(memory=int(1.5 * weight_bytes(resolved))):
        first = load(resolved)
        with pytest.raises(UserError, match="needs 7 MB for its weights, and this job's GPUs have 4 MB free"):
            load(resolved)
        assert first.device.type == "cuda"


def test_an_emptied_gpu_is_not_taken_for_another_programs():
    """The driver counts a process's own context, which can be larger than a desktop's memory."""
    with simulated(), pytest.MonkeyPatch.context() as patch:
        load(kept_model("llama"))
        release_memory()
        patch.setattr("senselens.models.gpus.used_bytes", lambda _: int(1.2e9))
        patch.delenv("SENSELENS_DEVICE")
        assert load(kept_model("llama")).device.type == "cuda"


def test_random_weights_are_spread_like_stored_ones():
    resolved = kept_model("llama", num_hidden_layers=8)
    with simulated(count=2, memory=int(0.9 * weight_bytes(resolved))) as gpu:
        load(resolved, random_seed=1)
    assert len(gpu.peak) == 2 and max(gpu.peak.values()) < gpu.memory


@pytest.mark.parametrize("seed", [None, 1])
def test_layers_that_find_no_room_are_not_left_on_the_disk(seed):
    resolved = kept_model("llama", **WIDE)  # Each GPU has room for one layer, but not for the rest too.
    with (
        simulated(count=2, memory=int(0.56 * weight_bytes(resolved))),
        pytest.raises(UserError, match="not fit"),
    ):
        load(resolved, random_seed=seed)


def test_a_trainers_cache_does_not_shrink_the_batch():
    with simulated() as gpu:
        model = load(kept_model("llama"))
        with_empty_gpu = local_scorer(model).engine.budget
        gpu.reserved[0] = int(0.995 * gpu.memory)
        assert local_scorer(model).engine.budget == with_empty_gpu == 32768


@pytest.fixture(scope="module")
def in_bfloat16(tmp_path_factory):
    return save_in_bfloat16(tmp_path_factory.mktemp("bfloat16"))


@pytest.mark.parametrize(("capability", "size"), [((9, 0), 2), ((7, 5), 4)], ids=["H100", "T4"])
def test_auto_loads_bfloat16_only_where_the_gpu_computes_in_it(in_bfloat16, capability, size):
    with simulated(capability=capability) as gpu:
        network = senselens.load_model(in_bfloat16).scorer.engine.model.network
        assert network.device.type == "cuda" and network.dtype.itemsize == size
        assert gpu.live[0] == pytest.approx(size * network.num_parameters(), rel=0.1)
