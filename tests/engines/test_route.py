"""Networks that a fast method would get wrong, and ties. `make test-families` tries all families."""

import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from packaging.version import Version

from family_checks import ASKED, DOCUMENT, check_family
from senselens.engines import decoding, prefix_tree
from senselens.engines.engine import Request
from senselens.engines.local import LocalEngine
from senselens.engines.route import plain_scores
from senselens.integrations.lm_eval import PrefixTreeLM
from senselens.items import GenerationSettings
from senselens.models.load import load
from senselens.scoring.scorer import local_scorer
from tiny_families import save_family
from tiny_models import kept_model, resolve_folder


@pytest.mark.parametrize(
    ("family", "route"),
    [
        ("gemma4_text", "through the tree"),  # whose heads differ in width by layer
        ("diffllama", "by a copied cache"),  # whose layers call attention twice
        ("deepseek_v32", "by padding"),  # whose indexer picks keys
        ("doge", "by padding"),  # which picks keys only in a long text
        ("roberta", "by padding"),  # which `generate` gives other positions than its forward pass does
    ],
)
def test_a_family_is_right_in_choices_text_and_writing(family, route, tmp_path):
    if family in ("deepseek_v32", "doge") and Version(transformers.__version__) < Version("5.27"):
        pytest.skip("older versions of transformers lack this family, or have it without a causal mask")
    assert check_family(save_family(tmp_path / family, family), family).startswith(route)


def test_a_network_that_counts_the_places_in_its_row_gets_no_tree(tmp_path):
    """Llama 4 does so to scale its queries, which changes nothing in a short text."""
    for scales_queries in (True, False):
        folder = save_family(
            tmp_path / str(scales_queries), "llama4_text", attn_temperature_tuning=scales_queries
        )
        assert (LocalEngine(load(resolve_folder(folder))).attention is None) == scales_queries


def test_an_argument_that_the_tree_does_not_know_rules_it_out():
    model = load(kept_model("llama"))
    model.network.model.layers[1].self_attn.register_forward_pre_hook(
        lambda _, args, options: (args, options | {"keys_kept": 4096}), with_kwargs=True
    )
    assert LocalEngine(model).provenance["path"] == "padded, because its attention takes keys_kept"


def test_a_fault_that_shows_only_across_chunks_rules_out_the_tree():
    """This network adds the first token of its row to all others. In one chunk, that is the right token."""
    model = load(kept_model("llama"))

    def add_first_token(_, __, states):
        return states + states[:, :1]

    model.network.model.embed_tokens.register_forward_hook(add_first_token)
    assert "other scores" in LocalEngine(model).provenance["path"]


def test_if_only_writing_differs_the_tree_still_scores(monkeypatch):
    model = load(kept_model("llama"))
    expected = [x.written for x in local_scorer(model, use_tree=False).score(ASKED, asked="writing")]
    monkeypatch.setattr(decoding.StepAttention, "mask", lambda *_: torch.zeros(1))  # it sees the padding
    scorer = local_scorer(model)
    assert [x.written for x in scorer.score(ASKED, asked="writing")] == expected
    assert scorer.engine.attention and scorer.engine.writing_bytes is None


def test_if_only_windows_differ_the_tree_scores_them():
    model = load(kept_model("llama"))

    def double_without_positions(_, __, options, output):
        output.last_hidden_state *= 2 if "position_ids" not in options else 1

    model.network.model.register_forward_hook(double_without_positions, with_kwargs=True)
    engine, window = LocalEngine(model), Request(model.tokenizer(DOCUMENT).input_ids, 1, is_window=True)
    assert engine.score([window])[0].score == pytest.approx(plain_scores(model, [window]).item(), abs=1e-2)
    assert engine.attention and not engine.slices_windows


def with_tied_logits(tokens):
    """Return a model that always gives these tokens the same highest logit."""
    model = load(kept_model("gptj"))
    model.network.lm_head.weight.data.zero_()
    model.network.lm_head.bias.data.zero_()[tokens] = 1.0
    return model


@pytest.mark.parametrize("use_tree", [True, False])
@pytest.mark.parametrize("tied", [[70, 75], [70, 250], [170, 175, 250]])
def test_of_equal_logits_only_the_first_is_greedy(use_tree, tied, monkeypatch):
    monkeypatch.setitem(prefix_tree.VOCABULARY_SLICE, "cpu", 100)
    model = with_tied_logits(tied)
    engine = LocalEngine(model, use_tree=use_tree)
    replies = engine.score([Request([5, 6, tied[0], token], 2) for token in tied])
    assert [reply.greedy for reply in replies] == [token == tied[0] for token in tied]
    assert replies[0].score == replies[1].score
    (reply,) = engine.write([Request([5, 6, tied[1]], 2, writing=GenerationSettings((), 2))])
    assert (reply.greedy, reply.written) == (False, model.tokenizer.decode([tied[0]] * 2))


def test_lm_eval_breaks_a_tie_in_the_same_way():
    model, requests = with_tied_logits([70, 75]), [(("a", str(x)), [5, 6], [x]) for x in (70, 75, 80)]
    for kind in (PrefixTreeLM, HFLM):
        replies = kind(model.network, tokenizer=model.tokenizer)._loglikelihood_tokens(
            requests, disable_tqdm=True
        )
        assert [is_greedy for _, is_greedy in replies] == [True, False, False]
