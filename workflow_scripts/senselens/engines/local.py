"""The engine for a model in memory. It takes the prefix tree, a copied cache or padding, as is exact."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor

from senselens.engines import blended, copied_cache, decoding, lockstep, long_rows, padded, prefix_tree
from senselens.engines.engine import Heads, Reply, Request
from senselens.engines.faults import advising_on_faults
from senselens.engines.memory import within_memory
from senselens.engines.route import choose_route, generates_exactly, slices_windows, writing_bytes
from senselens.engines.tally import LogProbs
from senselens.engines.tree_attention import TreeAttention
from senselens.engines.watching import calls_in_attention
from senselens.engines.written import Written
from senselens.models.devices import free_memory, token_budget
from senselens.models.heads import gated, gates_without
from senselens.models.model import Model
from senselens.models.overrides import overridden

GROUP = 256  # items at a time, which keeps memory flat
ANSWERS_MEMORY = 1 << 30  # bytes
# On a CPU, a pass of a narrow model takes more tokens, so that its work outweighs calling its modules.
NUMBERS_IN_PASS, MOST_NARROW_TOKENS = 1 << 18, 8192


class LocalEngine:
    """The engine that scores a network of transformers, by the fastest method that is exact for it."""

    scores_alone = True

    def __init__(self, model: Model, use_tree: bool = True, budget: int | None = None) -> None:
        """Choose the method. `budget` is the number of tokens in one pass through the network."""
        with advising_on_faults(model.resolved):
            self.model, self.route = model, choose_route(model, use_tree)
        self.attention = None if self.route.padded_because else TreeAttention()
        vocabulary, width = model.network.get_input_embeddings().weight.shape
        width, device = getattr(model.config, "hidden_size", width), model.device
        # Padded rows make the logits of every token, and the other methods only a slice of the scored ones'.
        self.padded_budget = self.budget = budget or token_budget(device, width, vocabulary)
        if not budget and (self.attention or self.shares_cache):
            self.budget = token_budget(device, width, prefix_tree.VOCABULARY_SLICE["cuda"])
            if device.type == "cpu":
                self.budget = max(self.budget, min(NUMBERS_IN_PASS // width, MOST_NARROW_TOKENS))
        # Caches, such as those of unfinished answers, get this many bytes for each token of the budget.
        memory = free_memory(device) // 4 if device.type == "cuda" else ANSWERS_MEMORY
        self.answer_bytes = 1 + memory // self.budget
        # A masked model shares nothing between items, and is so slow that each few show progress.
        self.group = GROUP // 32 if model.masked and self.scores_text else GROUP

    @property
    def identity(self) -> tuple[Any, ...] | None:
        model, resolved = self.model, self.model.resolved
        if not resolved.revision or resolved.trust_remote_code:  # such code may come from another repository
            return None
        weights = (resolved.revision, resolved.adapted and resolved.adapted.revision, resolved.heads_off)
        return (*weights, model.precision, torch.__version__, transformers.__version__, model.device.type)

    @contextmanager
    def running(self, use_tree: bool = True) -> Iterator[None]:
        """Prepare the network for the calls in the block, with the tree's attention if it can take that.

        Training needs this block around its backward passes too, as they may run layers again.
        """
        overrides = self.attention.overrides(self.model.network) if self.attention and use_tree else ()
        with self.model.running(), overridden(overrides):
            yield

    @property
    def scores_text(self) -> bool:
        return self.model.head is None and self.model.blend is None

    @property
    def provenance(self) -> dict[str, Any]:
        method = "pseudo-log-likelihood" if self.model.masked else "log-likelihood"
        return {
            **self.model.provenance,
            "score": method if self.scores_text else "blend" if self.model.blend else "linear head",
            "path": self.route.description,
        }

    @property
    def shares_cache(self) -> bool:
        """Whether scoring reads shared text once, and copies the network's own cache."""
        return self.route.cache is not None and self.route.cache.shares_text

    @cached_property
    def slices_windows(self) -> bool:
        """Whether `long_rows` gives the network's own scores. It is tried when it is first needed."""
        return (self.attention is not None or self.shares_cache) and slices_windows(self.model)

    @cached_property
    def writing_bytes(self) -> int | None:
        """The memory that a token takes while the model writes after a tree, or None if it cannot do so."""
        return writing_bytes(self.model) if self.attention else None

    @property
    def writes_after_tree(self) -> bool:
        return self.writing_bytes is not None

    @cached_property
    def generates_exactly(self) -> bool:
        return generates_exactly(self.model)

    def fits_tree(self, requests: Sequence[Request]) -> bool:
        """Return whether every request is short enough for the prefix tree to be exact."""
        tokens_read = max(request.reach for request in requests)
        if self.scores_text:
            tokens_read -= 1  # a continuation's last token is only predicted
        return tokens_read <= self.route.tree_length

    @property
    def cache_memory(self) -> int:
        """The bytes that caches may take. They shrink with the budget, when memory runs out."""
        return self.budget * self.answer_bytes

    def in_padded_batch(self, budget: int) -> int:
        """Return the tokens in a padded batch. With 1, each text goes by itself."""
        return min(budget, self.padded_budget) if self.route.can_pad else 1

    def forward(self, requests: Sequence[Request], budget: int) -> LogProbs:
        """Return each request's score: its log-probability, or the logit of a fine-tuned head or blend."""
        model, tree = self.model, self.attention if self.fits_tree(requests) else None
        padded_budget = self.in_padded_batch(budget)
        if requests[0].is_window and self.slices_windows:
            with model.running():
                return long_rows.log_probs(model, requests, budget)
        with self.running(use_tree=tree is not None):
            if model.blend:
                parts = (
                    blended.with_tree(model, tree, requests, budget)
                    if tree
                    else blended.with_padding(model, requests, padded_budget)
                )
                characters = torch.tensor([request.characters for request in requests])
                return LogProbs(model.blend(*parts, characters))
            if model.head is not None:
                if tree:
                    states = torch.cat(
                        [*prefix_tree.tail_states(model, tree, requests, [-1] * len(requests), budget)]
                    )
                else:
                    states = padded.last_hidden_states(model, requests, padded_budget)
                return LogProbs(model.head(states.to(model.head.weight))[:, 0].float())
            if tree:
                return prefix_tree.log_probs(model, tree, requests, budget)
            method = padded.pseudo_log_probs if model.masked else padded.log_probs
            return method(model, requests, padded_budget)

    def logits(self, requests: Sequence[Request], budget: int | None = None) -> Tensor:
        """Return [request], which a softmax over an item's choices takes. Gradients flow through it."""
        return self.forward(requests, budget or self.budget).scores

    def replies(self, requests: Sequence[Request], heads_off: Heads = ()) -> Iterator[Reply]:
        model = self.model
        gates = gates_without(model.network, heads_off).to(model.device) if heads_off else None
        with nullcontext() if gates is None else gated(model.network, gates), torch.no_grad():
            return iter(within_memory(self, self.write if requests[0].writing else self.score, requests))

    def score(self, requests: Sequence[Request]) -> list[Reply]:
        is_sliced = requests[0].is_window and self.slices_windows
        if self.attention or is_sliced or self.model.masked or not self.scores_text:
            return self.forward(requests, self.budget).replies()
        with self.model.running():
            return self.score_without_tree(requests)

    def score_without_tree(self, requests: Sequence[Request]) -> list[Reply]:
        """Return the replies. Unlike `logits`, this shares rows and caches, as no gradient is needed."""
        model, cache, replies = self.model, self.route.cache, dict[int, Reply]()
        if cache and cache.shares_text:
            fitting = [request for request in requests if len(request.tokens) - 1 <= cache.longest]
            if fitting:
                scored = copied_cache.log_probs(model, fitting, self.budget, self.cache_memory, cache.size)
                replies.update(zip(map(id, fitting), scored.replies(), strict=True))
        if others := [request for request in requests if id(request) not in replies]:
            scored = padded.log_probs(model, others, self.in_padded_batch(self.budget), self.route.can_pad)
            replies.update(zip(map(id, others), scored.replies(), strict=True))
        return [replies[id(request)] for request in requests]

    def write(self, requests: Sequence[Request]) -> list[Reply]:
        """Score each correct answer, and let the model write its own.

        With the prefix tree, a prompt is read once, for both the right answer and the model's own.
        """
        if not (self.attention and self.fits_tree(requests) and self.writes_after_tree):
            pairs = zip(self.score(requests), self.write_without_tree(requests), strict=True)
            return [Reply(reply.score, reply.greedy, *answer) for reply, answer in pairs]
        by_request: dict[int, Reply] = {}
        for batch in decoding.batches(requests, self.writing_bytes or 0, self.cache_memory):
            with self.attention.recording() as recorded:
                replies = self.score(batch)
            answers = decoding.after_tree(self.model, recorded, batch)
            for request, reply, answer in zip(batch, replies, answers, strict=True):
                by_request[id(request)] = Reply(reply.score, reply.greedy, *answer)
        return [by_request[id(request)] for request in requests]

    def write_without_tree(self, requests: Sequence[Request]) -> list[Written]:
        """Return the answers: in batches where the network's own cache is exact, and else one at a time."""
        answers: dict[int, Written] = {}
        if cache := self.route.cache:
            fitting = [request for request in requests if request.reach - 1 <= cache.longest]
            # A network that cannot go on with several tokens reads its prompts in one pass, without logits.
            most_tokens = None if cache.shares_text else 8 * self.budget
            with self.model.running():
                for batch in lockstep.batches(fitting, cache.size, self.cache_memory, most_tokens):
                    written = lockstep.answers(self.model, batch, self.budget, cache.shares_text)
                    answers.update(zip(map(id, batch), written, strict=True))
        return [answers.get(id(request)) or self.write_alone(request) for request in requests]

    def write_alone(self, request: Request) -> Written:
        """Return one answer without the tree: by `generate`, if that equals the forward pass.

        If sparse attention has to choose between equal keys, it chooses others when it reads from a cache.
        """
        if self.generates_exactly:
            if self.route.can_pad:  # so its attention is not sparse
                return decoding.by_transformers(self.model, request)
            with calls_in_attention(self.model.network) as calls:
                answer = decoding.by_transformers(self.model, request)
            if not calls.broke_tie:
                return answer
        return decoding.by_forward_passes(self.model, request)

    def sharing_shots(self) -> AbstractContextManager[None]:
        """Return a block in which the shots are read only once.

        Each group of items hands its shots to the next, so the weights must not change in this block.
        """
        return self.attention.keeping_trunks() if self.attention else nullcontext()
