"""On a simulated GPU, the host seldom waits for the device."""

import pytest

from senselens.engines import prefix_tree
from senselens.engines.engine import Request
from senselens.engines.local import LocalEngine
from senselens.items import GenerationSettings
from senselens.models.load import load
from simulated_gpu import simulated
from tiny_models import kept_model


def requests_of(count, **fields):
    """Return requests with a common start, of which each two share a context."""
    texts = ([9, 8, 7, 6, 10 + n // 2, 5, 40 + n, *range(100, 101 + n % 3)] for n in range(count))
    return [Request(tokens, 6, **fields) for tokens in texts]


def waits_for(gpu, engine, requests):
    """Return the replies, and how often the host waited for them once all probes had run."""
    list(engine.replies(requests[:1]))
    gpu.waits.clear()
    return list(engine.replies(requests)), sum(gpu.waits.values())


def test_waits_do_not_grow_with_layers_requests_chunks_or_slices(monkeypatch):
    small, deep = kept_model("mistral"), kept_model("mistral", num_hidden_layers=3)
    expected = list(LocalEngine(load(deep), use_tree=False).replies(requests_of(12)))
    with simulated() as gpu:
        _, fewest = waits_for(gpu, LocalEngine(load(small)), requests_of(2))
        monkeypatch.setitem(prefix_tree.VOCABULARY_SLICE, "cuda", 100)
        engine = LocalEngine(load(deep), budget=16)
        replies, waits = waits_for(gpu, engine, requests_of(12))
    assert engine.provenance["path"] == "prefix tree" and 0 < waits == fewest <= 3
    assert [x.score for x in replies] == pytest.approx([x.score for x in expected], abs=2e-4)


@pytest.mark.parametrize(
    ("family", "use_tree", "fields"),
    [
        ("gpt2", False, {}),
        ("gpt2", True, {"is_window": True}),
        ("gpt2", True, {"writing": GenerationSettings((), 2)}),
        ("bloom", True, {}),
        ("bloom", True, {"writing": GenerationSettings((), 2)}),
    ],
    ids=["padded", "windows", "writing after a tree", "copied cache", "writing in lockstep"],
)
def test_no_other_path_waits_for_each_request(family, use_tree, fields):
    resolved, requests = kept_model(family), requests_of(12, **fields)
    expected = list(LocalEngine(load(resolved), use_tree=False).replies(requests))
    with simulated() as gpu:
        engine = LocalEngine(load(resolved), use_tree)
        (_, fewest), (replies, waits) = (waits_for(gpu, engine, part) for part in (requests[:3], requests))
    assert 0 < waits == fewest and engine.shares_cache == (family == "bloom")
    assert [x.score for x in replies] == pytest.approx([x.score for x in expected], abs=2e-4)
    assert [x.written for x in replies] == [x.written for x in expected]
