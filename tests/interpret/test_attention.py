"""Attention maps, their spans and their pooling, against transformers' own eager attention."""

import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from reasoning_items import reasoning
from senselens.errors import UserError
from senselens.interpret import pooling
from senselens.interpret.archive import normalised_entropy
from senselens.interpret.attention import WITH_PLAIN_CACHE, attention_maps, shared_prefix
from senselens.interpret.spans import mark
from senselens.items import Item
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from tiny_models import FAMILIES, MASKED, resolve_folder, save_tiny, with_shots

WINDOWS = {"gpt_neo": [None, 5], "mistral": [7, 7], "qwen2": [None, 6]}  # of each layer
PLAIN = Item(7, "Q: {question}\nA:", {"question": "Is the hen in it?"}, ("no", "of course"), 1)
BLANK = Item(8, "{sentence}", {"sentence": "Ann fed Bo, so _ ate."}, ("Ann", "Bo"), 1, "blank")


ITEMS = [reasoning(0, 5, 300, 41), reasoning(3, 7000, 2, 9), reasoning(4, 1, 22222, 33)]
SHOTS = [reasoning(10, 4, 5, 6), reasoning(11, 9, 8, 7)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {family: save_tiny(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


@pytest.fixture(scope="module")
def models(folders):
    return {family: load(resolve_folder(folder), eager=True) for family, folder in folders.items()}


def reference(folder):
    """A function from tokens to [layer, head, query, key], which runs none of senselens."""
    masked = transformers.AutoConfig.from_pretrained(folder).model_type in MASKED
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    network = kind.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
    return lambda tokens, **inputs: torch.cat(
        network(torch.tensor([tokens]), output_attentions=True, **inputs).attentions
    ).numpy()


def with_head(model):
    return replace(model, head=torch.nn.Linear(32, 1, bias=False))


def with_window(model, window):
    shorter = replace(model)
    shorter.window = window
    return shorter


def span_texts(model, marked):
    return [(name, model.tokenizer.decode(marked.tokens[a:b]).strip()) for name, a, b in marked.spans]


@pytest.mark.parametrize("family", FAMILIES)
def test_maps_equal_eager_attention_and_masked_weights_are_zero(folders, models, family):
    rows = [np.random.default_rng(length).integers(4, 200, length).tolist() for length in (9, 30, 1, 17)]
    found, eager = dict(attention_maps(models[family], rows)), reference(folders[family])
    for index, row in enumerate(rows):
        np.testing.assert_allclose(found[index], eager(row), atol=1e-5)
    back = np.subtract.outer(np.arange(17), np.arange(17))  # of a row that was padded in its batch
    for weights, window in zip(found[3].numpy(), WINDOWS.get(family, [None, None]), strict=True):
        hidden = ((back < 0) | (back >= (window or 17))) & (family not in MASKED)
        assert (weights[:, hidden] == 0).all() and (weights[:, ~hidden] > 0).all()


def test_gpt_neo_hides_the_future_however_low_its_scores_fall(folders):
    model = load(resolve_folder(folders["gpt_neo"]), eager=True)
    for block in model.network.base_model.h:
        block.attn.attention.q_proj.weight.data *= 1e6
    _, weights = next(attention_maps(model, [list(range(10, 30))]))
    assert not weights.triu(1).any() and not weights[1].tril(-5).any()


def test_a_fine_tuned_bert_sees_the_choice_as_its_second_segment(folders, models):
    model = with_head(models["bert"])
    tokens, start = Encoder(model).encode(PLAIN).requests[1][:2]
    segments = (torch.arange(len(tokens)) >= start).long()[None]
    _, weights = next(attention_maps(model, [tokens]))
    np.testing.assert_allclose(
        weights, reference(folders["bert"])(tokens, token_type_ids=segments), atol=1e-5
    )


def test_broken_weights_are_an_error(folders):
    model = load(resolve_folder(folders["gpt2"]), eager=True)
    model.network.get_input_embeddings().weight.data[5] = torch.nan
    with pytest.raises(UserError, match="not a number"):
        list(attention_maps(model, [[4, 5, 6]]))


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
@pytest.mark.parametrize(("shots", "head"), [([], False), (SHOTS, False), ([], True)])
def test_spans_point_at_their_tokens(models, family, shots, head):
    model = with_head(models[family]) if head else models[family]
    marked = mark(Encoder(model), *with_shots(ITEMS[:1], shots), answered=True)
    statements = [("statement", statement.text) for statement in ITEMS[0].statements]
    assert span_texts(model, marked) == [*statements, ("question", "Is it é?"), ("choice", "yes")]
    assert marked.tokens == Encoder(model).encode(*with_shots(ITEMS[:1], shots)).requests[1].tokens
    assert model.tokenizer.decode(marked.tokens[slice(*marked.context[1:])]) == ITEMS[0].prompt
    unanswered = mark(Encoder(model), *with_shots(ITEMS[:1], shots))
    assert model.tokenizer.decode(unanswered.tokens).removesuffix("</s>").endswith(ITEMS[0].prompt)


def test_only_a_sentence_with_a_blank_runs_to_the_end_of_the_context(models):
    model = models["gpt2"]
    blank = mark(Encoder(model), BLANK, answered=True)
    assert span_texts(model, blank) == [("sentence", "Ann fed Bo, so Bo"), ("choice", "Bo")]
    named = replace(PLAIN, template="{sentence} Why?", fields={"sentence": "It fell."})
    assert span_texts(model, mark(Encoder(model), named)) == [("sentence", "It fell.")]


@given(st.sampled_from(["gpt2", "llama", "bert"]), st.integers(12, 130))
def test_spans_survive_lost_shots_and_truncation(models, family, window):
    model = with_window(models[family], window)
    marked = mark(Encoder(model), *with_shots(ITEMS[:1], SHOTS), answered=True)
    wholes = [*(statement.text for statement in ITEMS[0].statements), "Is it é?"]
    texts = [text for _, text in span_texts(model, marked)[:-1]]
    assert len(marked.tokens) <= window
    assert all(whole.endswith(text.lstrip("\ufffd")) for whole, text in zip(wholes, texts, strict=True))
    assert marked.truncated or texts == wholes


def test_a_field_that_was_cut_off_has_an_empty_span(models):
    model = with_window(models["llama"], 24)
    marked = mark(Encoder(model), ITEMS[0], answered=True)
    assert marked.truncated and marked.tokens[0] == model.tokenizer.bos_token_id
    assert marked.spans[0] == ("statement", 0, 0) and span_texts(model, marked)[3][1] == "Is it é?"
    with pytest.raises(UserError, match="Row 0 does not fit the window"):
        pooling.pool(model, ITEMS)


@pytest.mark.parametrize("family", FAMILIES)
def test_pooling_equals_reducing_each_whole_map(folders, models, family, monkeypatch):
    monkeypatch.setattr(pooling, "GROUP", 2)
    model, eager = models[family], reference(folders[family])
    marked = [mark(Encoder(model), item) for item in with_shots(ITEMS, SHOTS)]
    expected = []
    for tokens in marked:
        *statements, (_, start, end) = tokens.spans
        most = eager(tokens.tokens)[:, :, start:end].max(2)
        expected.append(np.stack([most[..., a:b].mean(-1) for _, a, b in statements], -1))
    pooled = pooling.pool(model, with_shots(ITEMS, SHOTS))
    np.testing.assert_allclose(pooled["features"], np.mean(expected, 2).transpose(0, 2, 1), atol=1e-5)
    np.testing.assert_allclose(pooled["by_position"], np.mean(expected, 0), atol=1e-5)
    smallest_first = [[0, 2, 1], [1, 2, 0], [0, 2, 1]]
    by_rank = np.mean([each[..., order] for each, order in zip(expected, smallest_first, strict=True)], 0)
    np.testing.assert_allclose(pooled["by_rank"], by_rank, atol=1e-5)
    assert pooled["heights"].tolist() == [[0, -1, 1], [-1, 0, 1], [0, -1, 1]]
    lengths = [len(Encoder(model).ids(f" {statement.text}")) for statement in ITEMS[1].statements]
    assert pooled["lengths"][1, 1:].tolist() == lengths[1:] and pooled["rows"].tolist() == [0, 3, 4]
    queries = [pooling.query_tokens(*pair) for pair in zip(marked, ITEMS, strict=True)]
    assert (shared_prefix(model, [m.tokens for m in marked], queries) > 50) == (family in WITH_PLAIN_CACHE)


def test_an_item_pools_the_same_beside_items_with_other_shots(models):
    full = len(Encoder(models["gpt_neo"]).encode(*with_shots(ITEMS[:1], SHOTS)).requests[1].tokens)
    model = with_window(models["gpt_neo"], full)
    together = pooling.pool(model, with_shots(ITEMS, SHOTS))
    assert set(together["shots"]) == {1, 2}
    alone = [pooling.pool(model, with_shots([item], SHOTS))["features"][0] for item in ITEMS]
    np.testing.assert_allclose(together["features"], alone, atol=1e-5)


@pytest.mark.parametrize("field", ["question", "statement"])
def test_a_plain_context_is_pooled_in_eighths_from_its_last_token(folders, models, field):
    item = replace(PLAIN, template=f"{{{field}}}!", fields={field: "+" * 15})
    last = reference(folders["gpt2"])(Encoder(models["gpt2"]).ids(item.prompt))[:, :, -1]
    pooled = pooling.pool(models["gpt2"], [item])
    np.testing.assert_allclose(pooled["by_position"], last.reshape(2, 4, 8, 2).sum(-1), atol=1e-5)
    short = pooling.pool(models["gpt2"], [replace(item, fields={field: "++"})])["by_position"]
    assert (short > 0).all() and np.allclose(short.sum(-1), 1) and "features" not in pooled


def test_memory_does_not_grow_with_the_items_pooled(models, monkeypatch):
    """The heap of Python and NumPy is traced, and PyTorch's maps are counted while they live."""
    alive, most = weakref.WeakSet(), []

    def watched(*arguments):
        for index, weights in attention_maps(*arguments):
            alive.add(weights.untyped_storage())
            most.append(len(alive))
            yield index, weights

    def peak(count):
        tracemalloc.start()
        pooling.pool(models["gpt2"], [replace(PLAIN, fields={"question": "+" * 300})] * count)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    monkeypatch.setattr(pooling, "GROUP", 4)
    monkeypatch.setattr(pooling, "attention_maps", watched)
    peak(4)
    assert peak(48) - peak(8) < 40 * 1200  # bytes: an item's tokens take 2,400, and its map 3 million
    assert max(most) <= 2


def test_entropy_runs_from_one_place_to_all():
    heads = np.array([[0, 0.3, 0, 0], [0.1, 0.1, 0, 0], [0.2] * 4, [0] * 4])
    np.testing.assert_allclose(normalised_entropy(heads), [0, 0.5, 1, 1], atol=1e-9)
