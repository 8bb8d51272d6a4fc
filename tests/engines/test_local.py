"""Padded rows against forward passes written out here, and the prefix tree against padded rows."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from senselens.engines import local, prefix_tree
from senselens.engines.engine import Request
from senselens.errors import UserError
from senselens.items import Item
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.models.load import load
from senselens.scoring.scorer import local_scorer
from senselens.tasks.catalogue import find_task
from senselens.tasks.splits import load_part
from tiny_models import (
    ADDS_BOS,
    CAUSAL,
    FAMILIES,
    MASKED,
    PREFIX_TREE_FAMILIES,
    forward_pass_scores,
    kept_model,
    pairs_of,
    question,
    resolve_folder,
    save_tiny,
    with_shots,
)

ITEMS = [
    question("The kettle is on the stove, so the water gets", "hot", "hotter and hotter", "cold"),
    question("Why?", "no", "not now", row=1),
    question("", "a choice alone", "é, 猫", row=2),
    Item(3, "{sentence}", {"sentence": "Ann lent Bo a pen, as _ had two."}, ("Ann", "Bo"), 0, "blank"),
]
# Few words, so that texts often share a beginning, and one is often the beginning of another.
WORDS = st.sampled_from(["a", "the", "hello", "hel", "ring", "é"])
CHOICES = st.lists(st.lists(WORDS, min_size=1, max_size=4).map(" ".join), min_size=2, max_size=4)
QUESTIONS = st.builds(
    lambda words, options: question(" ".join(words), *options), st.lists(WORDS, max_size=25), CHOICES
)


def scores(scorer, items=ITEMS, shots=()):
    return np.concatenate([result.scores for result in scorer.score(with_shots(items, shots))])


@cache
def model(family, **config):
    return load(kept_model(family, **config))


def both_paths(family, budget=None, **config):
    return (
        local_scorer(model(family, **config), budget=budget),
        local_scorer(model(family, **config), use_tree=False, budget=budget),
    )


@pytest.mark.parametrize("family", CAUSAL)
def test_every_causal_family_equals_a_forward_pass(family):
    folder = kept_model(family).folder
    network = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert (tokenizer("a").input_ids[0] == tokenizer.bos_token_id) == (family in ADDS_BOS)
    expected = forward_pass_scores(network, tokenizer, pairs_of(ITEMS))
    default, plain = both_paths(family)
    assert scores(plain) == pytest.approx(expected, abs=2e-4)
    assert scores(default) == pytest.approx(expected, abs=2e-4)
    copied = "copied cache for texts of up to 512 tokens, because its attention cannot take a prefix tree"
    assert default.engine.provenance["path"] == ("prefix tree" if family in PREFIX_TREE_FAMILIES else copied)


@pytest.mark.parametrize("family", MASKED)
def test_pseudo_log_likelihood_masks_the_rest_of_the_word(family):
    folder = kept_model(family).folder
    network, tokenizer = AutoModelForMaskedLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    def term(target, *shown):
        tokens = tokenizer.convert_tokens_to_ids(["<s>", "hello", *shown, "</s>"])
        predicted = network(torch.tensor([tokens])).logits[0, 2 + shown.index("<mask>")].log_softmax(-1)
        return predicted[tokenizer.convert_tokens_to_ids(target)].item()

    # " cat up" is Ġc + at, and Ġu + p.
    expected = (
        term("Ġc", "<mask>", "<mask>", "Ġu", "p")
        + term("at", "Ġc", "<mask>", "Ġu", "p")
        + term("Ġu", "Ġc", "at", "<mask>", "<mask>")
        + term("p", "Ġc", "at", "Ġu", "<mask>")
    )
    for budget in (1, 1000):
        scorer = local_scorer(model(family), budget=budget)
        choice_scores = scores(scorer, [question("hello", "cat up", "a")])
        assert choice_scores == pytest.approx([expected, term("Ġa", "<mask>")], abs=1e-4)
    assert scorer.engine.provenance["score"] == "pseudo-log-likelihood"


@pytest.mark.parametrize("family", [*PREFIX_TREE_FAMILIES, "gemma2", "gpt_oss"])
@settings(max_examples=8)
@given(
    items=st.lists(QUESTIONS, min_size=1, max_size=5),
    shots=st.lists(QUESTIONS, max_size=3),
    window=st.sampled_from([24, 512]),
    budget=st.integers(3, 40) | st.just(4096),
    block=st.sampled_from([2, 7, 128]),
    vocabulary=st.sampled_from([100, 2048]),
    group=st.sampled_from([1, 2, 256]),
)
def test_the_prefix_tree_equals_padded_rows(family, items, shots, window, budget, block, vocabulary, group):
    fast, plain = both_paths(family, budget, max_position_embeddings=window)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(prefix_tree.BLOCK_SIZE, "cpu", block)
        patch.setitem(prefix_tree.VOCABULARY_SLICE, "cpu", vocabulary)
        patch.setattr(local, "GROUP", group)
        assert scores(fast, items, shots) == pytest.approx(scores(plain, items, shots), abs=3e-4)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("gpt_neo", {"window_size": 256}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"scale_attn_weights": False}),
        ("gpt_neox", {"use_parallel_residual": False}),
    ],
)
def test_the_prefix_tree_equals_padded_rows_on_long_texts_and_other_settings(family, config):
    items = [question("one long row of words " * 22, "ends", "goes on"), *ITEMS]
    fast, plain = both_paths(family, 200, **config)
    assert 256 < len(fast.encoder.encode(items[0]).requests[0].tokens) < 512
    assert scores(fast, items) == pytest.approx(scores(plain, items), abs=3e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("head", [False, True])
def test_an_item_scores_the_same_alone_and_in_any_batch(family, head, monkeypatch):
    """Also through a head, and with a padding token that is the end token."""
    loaded = load(kept_model(family))
    loaded.tokenizer.padding_side = "left"
    if head:
        torch.manual_seed(0)
        loaded.head = torch.nn.Linear(32, 1, bias=False)
        loaded.network.config.pad_token_id = loaded.tokenizer.eos_token_id
    scorer = local_scorer(loaded)
    together = scores(scorer)
    assert np.ptp(together) > 0.1
    monkeypatch.setattr(local, "GROUP", 32)
    assert scores(scorer, ITEMS * 9) == pytest.approx(np.tile(together, 9), abs=2e-4)
    scorer.engine.budget = 10**4 if scorer.engine.attention else 1
    assert np.concatenate([scores(scorer, [item]) for item in ITEMS]) == pytest.approx(together, abs=2e-4)


@pytest.mark.parametrize("family", ["gpt_neo", "bert"])
def test_a_head_reads_start_context_delimiter_choice_end(family):
    loaded = load(kept_model(family))
    torch.manual_seed(0)
    loaded.head, tokenizer, logits = torch.nn.Linear(32, 1, bias=False), loaded.tokenizer, []
    for choice in (" yes", " not at all"):
        if family == "bert":
            inputs = tokenizer("Is it?", choice, return_token_type_ids=True, return_tensors="pt")
        else:
            inputs = tokenizer(f"<s>Is it?\n{choice}</s>", return_tensors="pt")
        hidden = loaded.network.base_model(**inputs).last_hidden_state
        logits.append(loaded.head(hidden[0, 0 if family == "bert" else -1]).item())
    scorer, item = local_scorer(loaded), question("Is it?", "yes", "not at all")
    assert scores(scorer, [item]) == pytest.approx(torch.tensor(logits).log_softmax(0).numpy(), abs=1e-5)
    with pytest.raises(UserError, match="takes no shots"):
        scorer.score(with_shots([item], [item]))


def test_with_longrope_a_long_item_does_not_change_a_short_ones_score(tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [1.0, 3.0, 8.0, 20.0]}
    length = {"original_max_position_embeddings": 48}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors, **length}
    loaded = load(
        resolve_folder(save_tiny(tmp_path, "phi3", rope_parameters=rope, pad_token_id=None, **length))
    )
    items = [question("a fish " * 20 + "and", "swims", "flies high"), *ITEMS]
    expected = forward_pass_scores(loaded.network, loaded.tokenizer, pairs_of(items))
    assert scores(local_scorer(loaded), items) == pytest.approx(expected, abs=2e-4)


def test_a_network_that_the_tree_would_score_wrongly_is_found_out_by_the_probe():
    loaded = load(kept_model("llama"))
    loaded.network.lm_head.register_forward_hook(lambda _, __, logits: logits * 1.5)
    scorer = local_scorer(loaded)
    assert "other scores than its own forward pass" in scorer.engine.provenance["path"]
    expected = forward_pass_scores(loaded.network, loaded.tokenizer, pairs_of(ITEMS))
    assert scores(scorer) == pytest.approx(expected, abs=2e-4)


def test_a_network_that_sees_later_tokens_is_refused():
    loaded = load(kept_model("llama"))
    loaded.network.model.norm.register_forward_hook(
        lambda _, __, states: states + states.mean(1, keepdim=True)
    )
    with pytest.raises(UserError, match="is not causal"):
        local_scorer(loaded)


def test_a_soft_cap_is_kept_where_transformers_would_choose_sdpa():
    loaded = load(kept_model("gemma2"), eager=True)
    expected = forward_pass_scores(loaded.network, loaded.tokenizer, pairs_of(ITEMS))
    loaded.network.config._attn_implementation_internal = "sdpa"
    assert scores(local_scorer(loaded, use_tree=False)) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("use_tree", [True, False])
def test_greedy_marks_what_generation_writes(use_tree):
    loaded = model("gpt2")
    start = loaded.tokenizer("The end", return_tensors="pt").input_ids
    written = loaded.network.generate(start, max_new_tokens=3, do_sample=False)[0].tolist()
    requests = [Request(tokens, start.shape[1]) for tokens in (written, [*written[:-1], written[-1] - 1])]
    assert [reply.greedy for reply in local_scorer(loaded, use_tree=use_tree).replies(requests)] == [
        True,
        False,
    ]


def test_running_out_of_memory_halves_the_batch_and_goes_on(capsys):
    loaded = load(kept_model("llama"))
    scorer = local_scorer(loaded)
    expected = scores(scorer)

    def fail_when_large(_, inputs):
        if inputs[0].shape[1] > 20:
            raise torch.OutOfMemoryError

    loaded.network.model.layers[1].register_forward_pre_hook(fail_when_large)
    assert scores(scorer) == pytest.approx(expected, abs=2e-4)
    assert "Going on with 16 tokens" in capsys.readouterr().err


def test_shots_are_computed_once_for_all_groups_and_never_reused_after_the_weights_change():
    loaded, shots, seen = load(kept_model("llama")), ITEMS[:2] * 3, []
    scorer = local_scorer(loaded)
    loaded.network.model.embed_tokens.register_forward_pre_hook(lambda _, x: seen.append(x[0].numel()))
    scorer.engine.group = 1
    scores(scorer, ITEMS[:2], shots)
    assert seen[0] > 100 > 20 > seen[1]
    loaded.network.model.layers[0].self_attn.v_proj.weight.data *= 2
    expected = scores(local_scorer(loaded, use_tree=False), ITEMS[:2], shots)
    assert scores(scorer, ITEMS[:2], shots) == pytest.approx(expected, abs=2e-4)


def state_of(network):
    """Each module's class, attributes and hooks, and the config's attributes."""
    modules = [(type(x), dict(vars(x)), dict(x._forward_pre_hooks)) for x in network.modules()]
    return modules, dict(vars(network.config))


@pytest.mark.parametrize("family", FAMILIES)
def test_scoring_leaves_the_network_as_it_was_also_after_an_error(family):
    loaded = load(replace(kept_model(family), heads_off=((0, 1),)))
    tokens = torch.arange(10, 30)[None]
    auto = AutoModelForMaskedLM if family in MASKED else AutoModelForCausalLM
    expected = auto.from_pretrained(kept_model(family).folder)(tokens).logits
    before, scorer = state_of(loaded.network), local_scorer(loaded)
    scores(scorer)
    with pytest.raises(KeyboardInterrupt), scorer.engine.running():
        raise KeyboardInterrupt
    assert state_of(loaded.network) == before
    assert torch.equal(loaded.network(tokens).logits, expected)


@pytest.mark.parametrize("use_tree", [True, False])
def test_a_nan_is_an_error(use_tree):
    loaded = load(kept_model("gpt_neo"))
    loaded.network.transformer.wte.weight.data[-1] = math.nan
    with pytest.raises(UserError, match=r"Row 1: .* not a number"):
        local_scorer(loaded, use_tree=use_tree).score(ITEMS[1:])


def test_huge_attention_scores_reveal_nothing_of_other_branches():
    """GPT-Neo's scores are unscaled, and here they pass any mask of -1e9."""
    loaded = load(kept_model("gpt_neo"))
    for block in loaded.network.transformer.h:
        block.attn.attention.q_proj.weight.data *= 1e12
    scorer = local_scorer(loaded)
    first, second = (scores(scorer, [question("So it", "is so", other)])[0] for other in ("a b c", "z y x"))
    assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_is_asked_for_recorded_and_close(family):
    exact, rounded = (local_scorer(load(kept_model(family), *precision)) for precision in ([], ["bfloat16"]))
    assert (exact.engine.provenance["dtype"], rounded.engine.provenance["dtype"]) == ("float32", "bfloat16")
    assert exact.engine.provenance["parameters"] == rounded.engine.provenance["parameters"]
    for module in rounded.engine.model.network.modules():
        if getattr(module, "weight", None) is not None:
            linear = module.weight.dim() == 2 and not isinstance(module, torch.nn.Embedding)
            assert module.weight.dtype == (torch.bfloat16 if linear else torch.float32)
    assert scores(rounded) == pytest.approx(scores(exact), rel=0.02)
    assert np.abs(scores(rounded) - scores(exact)).max() > 1e-3


def test_gpt_neo_125m_agrees_with_lm_eval(shared):
    try:
        resolved = fetch(find_model("gpt-neo-125m"))
    except UserError as error:
        pytest.skip(str(error))
    scorer = local_scorer(load(resolved))
    for task in ("piqa", "winogrande", "hellaswag", "storycloze", "boolq", "openbookqa"):
        name = "superglue-boolq" if task == "boolq" else task
        reference = pd.read_csv(shared / "reference" / "lm-eval" / f"gpt-neo-125m.{name}.csv")
        items = load_part(find_task(task, str(shared / "data")), "eval", limit=2).items
        assert scores(scorer, items) == pytest.approx(reference.query("row < 2")["loglik"], abs=5e-3), task
