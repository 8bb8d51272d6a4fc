"""Chooses how a network is run, by trying each fast method against its own forward pass on a short text.

A short text cannot show what changes in long ones. So the prefix tree is also ruled out by what the network
does while it is tried, and by the lengths that its config states.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig

from senselens.engines import decoding, long_rows, padded, prefix_tree
from senselens.engines.cache_probes import CacheUse, try_cache
from senselens.engines.engine import Request
from senselens.engines.faults import is_device_fault
from senselens.engines.probes import agree, attempt, plain_positions, plain_scores, random_tokens
from senselens.engines.tree_attention import TreeAttention
from senselens.engines.watching import WatchedAttention, calls_in_attention
from senselens.errors import UserError, cause_of
from senselens.models.heads import ATTENTION_LAYERS
from senselens.models.model import Model
from senselens.models.overrides import overridden
from senselens.models.weights import not_causal

ALL_AT_ONCE = 100  # tokens
CHUNK = 6  # tokens. The probe's tree then has two chunks, and the first ends in the middle of a branch.
HEAD_TOLERANCE = 0.02  # bfloat16 rounds each logit by up to 0.004 of its size
SCORED = 3  # tokens at the end of each of the probe's two texts


class Route(NamedTuple):
    """The methods that have proved exact for a network."""

    padded_because: str | None = None  # None if the prefix tree is exact
    tree_length: int = 0  # the most tokens of a text for which it is
    can_pad: bool = True  # if not, each text goes through the network by itself
    cache: CacheUse | None = None  # without the tree, if the network's own cache is exact

    @property
    def description(self) -> str:
        if not self.padded_because:
            return "prefix tree"
        if self.cache and self.cache.shares_text:
            return (
                f"copied cache for texts of up to {self.cache.longest} tokens, because {self.padded_because}"
            )
        return f"padded, because {self.padded_because}"


def probe_requests(model: Model) -> list[Request]:
    """Return two texts of different lengths that start with the same three tokens."""
    tokens = random_tokens(model, 14)
    return [Request(text, len(text) - SCORED) for text in (tokens[:9], tokens[:3] + tokens[9:])]


def tree_length(model: Model, attention: TreeAttention) -> int:
    """Return the length up to which the tree is exact, as far as the config tells."""
    config = model.config
    limits = [plain_positions(model), getattr(config, "attention_chunk_size", None)]
    if not any(attention.windows.values()):  # a window that only the network's own mask applies
        limits.append(getattr(config, "sliding_window", None))
    return min(filter(None, limits))


def try_tree(model: Model, requests: list[Request], expected: Tensor) -> Route:
    """Try a tree in two chunks, and then a tree in one chunk that takes over the first one's trunk."""
    if not set(getattr(model.config, "layer_types", None) or ()) <= ATTENTION_LAYERS:
        return Route("some of its layers mix tokens without attention")
    attention = WatchedAttention()

    def two_trees() -> Tensor:
        with overridden(attention.overrides(model.network)), attention.keeping_trunks():
            in_chunks = prefix_tree.log_probs(model, attention, requests, CHUNK)
            with calls_in_attention(model.network) as calls:
                after_trunk = prefix_tree.log_probs(model, attention, requests, ALL_AT_ONCE)
        # A token's place in the tree's row is not its position in the text. Llama 4 scales its queries by
        # that place, but only from the 8,192nd token on.
        if "arange" in calls.functions:
            raise NotImplementedError("the layer numbers its tokens by itself")
        return torch.stack([in_chunks.scores, after_trunk.scores])

    scores = attempt(two_trees)
    if attention.unknown_arguments:
        return Route(f"its attention takes {', '.join(sorted(attention.unknown_arguments))}", can_pad=False)
    # Keys are carried from chunk to chunk by layer, so each layer must call once. DiffLlama's call twice.
    if scores is None or list(attention.calls.values()) != [1] * model.config.num_hidden_layers:
        return Route("its attention cannot take a prefix tree")
    if not agree(model, scores, expected):
        return Route("the prefix tree gave other scores than its own forward pass")
    return Route(None, tree_length(model, attention))


def has_plain_head(model: Model) -> bool:
    """Return whether `logit_slices` gives the network's own logits, as the tree and a copied cache need.

    In half precision, the probes' scores must allow for much rounding, which could hide a missing step. Here
    both sides start from the same hidden states, and all logits are compared.
    """
    tokens = torch.tensor([random_tokens(model, SCORED)], device=model.device)
    expected = model.network(input_ids=tokens, use_cache=False).logits[0, :SCORED].float()
    states = model.body(input_ids=tokens, use_cache=False).last_hidden_state[0, :SCORED]
    logits = torch.cat([*prefix_tree.logit_slices(model, states)], -1)
    return bool((logits.to(expected.device) - expected).norm() <= HEAD_TOLERANCE * expected.norm())


@torch.no_grad()
def choose_route(model: Model, use_tree: bool) -> Route:
    """Return the fastest methods that give the network's own scores, and refuse one that is not causal."""
    if model.masked:
        return Route("it is a masked model")
    with model.running():
        try:
            requests = probe_requests(model)
            expected = plain_scores(model, requests)
        except Exception as error:
            if is_device_fault(error):
                raise
            raise UserError(
                f"{model.resolved.source} cannot be scored, because its own forward pass fails on a short "
                f"text ({cause_of(error)}). Give a model that predicts the next token from text alone."
            ) from None
        if not expected.isfinite().all():  # scoring reports that, with the row
            return Route("its scores are not numbers")
        if use_tree and model.precision != "float32" and not attempt(lambda: has_plain_head(model)):
            route, use_tree = Route("it changes its logits after its output layer"), False
        else:
            route = try_tree(model, requests, expected) if use_tree else Route("it was asked for")
        if not route.padded_because:
            return route
        text, start = requests[0][:2]
        parts = [Request(text[: start + 1], start), Request(text, start + 1)]
        with calls_in_attention(model.network) as calls:
            in_parts = plain_scores(model, parts).sum()
        if not agree(model, in_parts, expected[0]):
            raise not_causal(model.resolved.source)
        # Sparse attention picks its top-k keys. Which of equal ones it gets depends on the length of the row.
        if not route.can_pad or calls.functions & {"topk", "sort", "argsort"}:
            return route._replace(can_pad=False)
        together = attempt(lambda: padded.log_probs(model, [*requests, *parts], ALL_AT_ONCE).scores[:2])
        can_pad = agree(model, together, expected)
        may_cache = can_pad and use_tree and model.head is None and model.blend is None
        return route._replace(can_pad=can_pad, cache=try_cache(model) if may_cache else None)


@torch.no_grad()
def slices_windows(model: Model) -> bool:
    """Return whether `long_rows` gives the scores of the network's own forward pass."""
    requests = probe_requests(model)
    with model.running():
        scores = attempt(lambda: long_rows.log_probs(model, requests, ALL_AT_ONCE).scores)
        return agree(model, scores, plain_scores(model, requests))


@torch.no_grad()
def writing_bytes(model: Model) -> int | None:
    """Return the bytes of a token's keys and values, or None if decoding after a tree gives other scores.

    Decoding is made to write the ends of the probe's texts, so that a near tie cannot decide the check.
    """
    requests, tree = probe_requests(model), WatchedAttention()

    def token_by_token() -> Tensor:
        with overridden(tree.overrides(model.network)), tree.recording() as recorded:
            prefix_tree.log_probs(model, tree, requests, CHUNK)
        attention, terms = decoding.step_attention(model, recorded, requests, SCORED), []
        rows = list(range(len(requests)))
        with overridden(attention.overrides(model.network)):
            for step in range(SCORED):
                inputs = [request.tokens[request.start + step - 1] for request in requests]
                targets = [request.tokens[request.start + step] for request in requests]
                logits = decoding.next_logits(model, attention, inputs)
                terms.append(logits.log_softmax(-1)[rows, targets])
                attention.advance(rows)
        return torch.stack(terms).sum(0)

    with model.running():
        is_exact = agree(model, attempt(token_by_token), plain_scores(model, requests))
    return torch.float32.itemsize * sum(tree.numbers_per_token.values()) if is_exact else None


@torch.no_grad()
def generates_exactly(model: Model) -> bool:
    """Return whether transformers' `generate` goes by the scores of the network's own forward pass.

    It does not in a causal RoBERTa, for example, where it counts the positions from another start.
    """
    text, start = probe_requests(model)[0][:2]
    prompt = torch.tensor([text[:start]], device=model.device)
    settings = GenerationConfig(
        max_new_tokens=SCORED, output_logits=True, return_dict_in_generate=True, pad_token_id=0
    )

    def generated_and_plain() -> Tensor:
        with overridden([(model.network, "generation_config", settings)]):
            output = model.network.generate(prompt, attention_mask=torch.ones_like(prompt))
        tokens = output.sequences[0].tolist()
        predicted = torch.cat(output.logits).float().log_softmax(-1)
        generated = predicted[range(len(predicted)), tokens[start:]].sum()
        return torch.stack([generated.cpu(), plain_scores(model, [Request(tokens, start)])[0].cpu()])

    with model.running():
        scores = attempt(generated_and_plain)
    return scores is not None and agree(model, scores[0], scores[1])
