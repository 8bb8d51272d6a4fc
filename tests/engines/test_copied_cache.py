"""Networks that cannot take a prefix tree, against their own forward pass on one text at a time."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from family_checks import greedy_tokens
from senselens.engines import cache_probes, caches, copied_cache, route
from senselens.engines.engine import Request
from senselens.engines.local import LocalEngine
from senselens.items import GenerationSettings
from senselens.models.load import load
from tiny_families import SPAN, save_family
from tiny_models import kept_model, resolve_folder, save_tiny, scratch

HYBRIDS = ["qwen3_5_text", "lfm2_moe", "granitemoehybrid"]
# In the oldest allowed transformers, these networks go on wrongly from a cache.
# The probes notice that, so their texts are padded.
HAS_FAULTY_CACHES = transformers.__version__.startswith("5.6.")
needs_exact_caches = pytest.mark.skipif(HAS_FAULTY_CACHES, reason="this transformers has no exact caches")
TOKENS = np.random.default_rng(1).integers(4, 300, size=250).tolist()
# Shots that are longer than a chunk, questions of several lengths, and choices of one token or several.
CHOICES = [
    Request([*TOKENS[:90], *TOKENS[100 + n : 100 + 9 * n], *choice], 90 + 8 * n)
    for n in range(1, 4)
    for choice in ([5], [6], [7, 8, 9])
]


@cache
def saved(family):
    return resolve_folder(save_family(f"{scratch().name}/{family}", family))


@cache
def engine_of(family):
    return LocalEngine(load(saved(family)))


@torch.no_grad()
def plain(model, requests):
    scores = []
    for tokens, start, *_ in requests:
        logits = model.network(torch.tensor([tokens[:-1]]), use_cache=False).logits[0, start - 1 :]
        scores.append(logits.log_softmax(-1)[range(len(logits)), tokens[start:]].sum().item())
    return pytest.approx(scores, abs=5e-4)


def scores_of(engine, requests, **options):
    return [reply.score for reply in engine.replies(requests, **options)]


def passes_of(model):
    """Return a list that gets the shape of each pass's tokens, and the hook that fills it."""
    shapes = []
    embeddings = model.network.get_input_embeddings()
    return shapes, embeddings.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_hybrid_reads_its_shots_once(family):
    engine = engine_of(family)
    shapes, hook = passes_of(engine.model)
    with hook:
        scores = scores_of(engine, CHOICES * 2 + [Request([*TOKENS[:90], n, 3], 91) for n in range(4)])
    assert scores[: len(CHOICES)] == plain(engine.model, CHOICES)
    if HAS_FAULTY_CACHES:
        assert engine.provenance["path"].startswith("padded")
        return
    assert shapes[0] == (1, 90) and sum(shape.numel() for shape in shapes) < 300
    assert engine.provenance["path"].startswith("copied cache for texts of up to 256 tokens, because some")


PARTS = st.lists(st.sampled_from([[4], [5], TOKENS[:3], TOKENS[3:25]]), min_size=1, max_size=5)


@needs_exact_caches
@settings(max_examples=10)
@given(
    texts=st.lists(
        st.tuples(PARTS, st.lists(st.integers(4, 5), min_size=1, max_size=3)), min_size=1, max_size=8
    ),
    budget=st.sampled_from([1, 30, 1000]),
    memory=st.sampled_from([1, 1 << 30]),
)
def test_any_texts_score_as_they_do_alone(texts, budget, memory):
    engine, contexts = engine_of("qwen3_5_text"), [[x for part in parts for x in part] for parts, _ in texts]
    requests = [
        Request(context + end, len(context)) for context, (_, end) in zip(contexts, texts, strict=True)
    ]
    with torch.no_grad():
        limits = budget, memory, engine.route.cache.size, copied_cache.Costs(0, 0)
        scores = copied_cache.log_probs(engine.model, requests, *limits).scores
    assert scores.tolist() == plain(engine.model, requests)


@pytest.mark.parametrize("family", ["qwen3_5_text", "jamba"])
def test_answers_are_written_in_one_batch_as_they_are_alone(family):
    engine, prompts = engine_of(family), [TOKENS[:20] + TOKENS[30 + n : 30 + 3 * n] for n in (2, 0, 3, 1)]
    requests = [Request([*x, 5], len(x), writing=GenerationSettings((), 2 + len(x) % 3)) for x in prompts]
    shapes, hook = passes_of(engine.model)
    with hook:
        written = [reply.written for reply in engine.replies(requests)]
    with torch.no_grad():
        tokens = [greedy_tokens(engine.model.network, x.tokens[:-1], x.writing.limit) for x in requests]
    assert written == engine.model.tokenizer.batch_decode(tokens, skip_special_tokens=True)
    assert (4, 1) in shapes


@needs_exact_caches
def test_a_lost_recurrent_state_is_found_even_if_rounding_hides_it(monkeypatch):
    """This layer starts again from an empty state when it is given several tokens, as Mamba's does."""
    monkeypatch.setattr(cache_probes, "agree", lambda *_: True)
    model = load(saved("qwen3_5_text"))
    assert LocalEngine(model).shares_cache

    def forgetful(model, tokens, cache):
        for state in cache.states()["recurrent_states"] if cache and tokens.shape[1] > 1 else ():
            state.zero_()
        return caches.forward_with_cache(model, tokens, cache)

    monkeypatch.setattr(cache_probes, "forward_with_cache", forgetful)
    engine = LocalEngine(model)
    assert engine.provenance["path"].startswith("padded, because") and engine.route.cache


def test_a_fault_that_needs_a_long_text_after_the_cache_is_found():
    model = load(kept_model("bloom"))

    def spoil_later_chunks(_, __, options, output):
        if any(options.get(name) is not None for name in ("cache", "past_key_values")):
            output.last_hidden_state[:, 64:] *= 2

    model.body.register_forward_hook(spoil_later_chunks, with_kwargs=True)
    assert LocalEngine(model).provenance["path"].startswith("padded, because")


def test_mamba_is_right_and_choices_of_one_token_share_a_row():
    engine = LocalEngine(load(kept_model("mamba")))
    shapes, hook = passes_of(engine.model)
    with hook:
        scores = scores_of(engine, CHOICES[:3])
    assert scores == plain(engine.model, CHOICES[:3]) and shapes == [(1, 100)]


@needs_exact_caches
def test_texts_past_a_window_or_longrope_are_padded(tmp_path, monkeypatch):
    """Only Moshi's cache applies its window. With LongRoPE, a long text's beginning gets other positions."""
    factors = {"short_factor": [1.0] * 4, "long_factor": [1.0, 3.0, 8.0, 20.0]}
    length = {"original_max_position_embeddings": SPAN}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors, **length}
    phi = load(
        resolve_folder(save_tiny(tmp_path, "phi3", rope_parameters=rope, sliding_window=None, **length))
    )
    monkeypatch.setattr(route, "try_tree", lambda *_: route.Route("this test wants no tree"))
    for model in (load(saved("moshi")), phi):
        engine = LocalEngine(model, budget=256)
        requests = [Request([*TOKENS[:20], *TOKENS[30 + n : 32 + 9 * n], 5], 21) for n in range(4)]
        assert engine.shares_cache and scores_of(engine, requests) == plain(model, requests)


def test_a_model_with_a_head_is_said_to_be_padded():
    model = load(kept_model("bloom"))
    model.head = torch.nn.Linear(model.width, 1)
    assert LocalEngine(model).provenance["path"].startswith("padded, because")


def test_gradients_and_heads_off_stay_right():
    model = load(kept_model("bloom"))
    engines = LocalEngine(model, budget=256), LocalEngine(model, use_tree=False, budget=1)
    weight = model.network.get_input_embeddings().weight.requires_grad_()
    fast, slow = (torch.autograd.grad(engine.logits(CHOICES[:4]).sum(), weight)[0] for engine in engines)
    torch.testing.assert_close(fast, slow, atol=1e-3, rtol=1e-3)
    fast, slow = (scores_of(engine, CHOICES, heads_off=[(0, 1)]) for engine in engines)
    assert engines[0].shares_cache and fast == pytest.approx(slow, abs=2e-4)
    assert fast != pytest.approx(scores_of(engines[0], CHOICES), abs=1e-2)


@pytest.fixture
def blind_probes(monkeypatch):
    """In half precision, the probes' scores allow for so much rounding that they may show no fault."""
    for module in (cache_probes, route):
        monkeypatch.setattr(module, "agree", lambda model, scores, expected: scores is not None)


@needs_exact_caches
def test_a_network_that_would_count_its_positions_from_0_again_is_told_them(blind_probes):
    engine = LocalEngine(load(saved("bamba")))
    assert engine.shares_cache and scores_of(engine, CHOICES) == plain(engine.model, CHOICES)


def test_a_step_after_the_output_layer_is_noticed_in_half_precision(blind_probes):
    model = load(kept_model("llama"), "bfloat16")
    assert LocalEngine(model).attention
    model.network.register_forward_hook(lambda _, __, output: output.logits.mul_(0.95) is None or None)
    engine = LocalEngine(model)
    assert engine.route.description == "padded, because it changes its logits after its output layer"
