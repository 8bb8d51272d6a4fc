"""The scorer for a model in memory. It takes items in groups, by the fastest way that is exact."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
import transformers
from scipy.special import log_softmax
from torch import Tensor
from tqdm import tqdm

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.devices import token_budget
from senselens.models.heads import gated, gates_without
from senselens.models.model import Model
from senselens.models.overrides import overridden
from senselens.scoring import blended, padded, prefix_tree
from senselens.scoring.cache import Entry, ScoreCache, key_of, open_cache
from senselens.scoring.encode import Encoded, Encoder, Request
from senselens.scoring.padded import LogProbs
from senselens.scoring.probe import choose_route
from senselens.scoring.scored import Scored
from senselens.scoring.tree_attention import TreeAttention

GROUP = 256  # items tokenised at a time, which keeps memory flat
Heads = Collection[tuple[int, int]]


def cache_for(model: Model) -> ScoreCache | None:
    """Only a model whose files decide its weights has one."""
    resolved = model.resolved
    if not resolved.revision or resolved.trust_remote_code:  # such code may come from another repository
        return None
    versions = (torch.__version__, transformers.__version__, model.device.type)
    base = resolved.adapted and resolved.adapted.revision
    return open_cache(resolved.revision, base, resolved.heads_off, model.precision, *versions)


class LocalScorer:
    scores_alone = True

    def __init__(
        self, model: Model, use_tree: bool = True, budget: int | None = None, cached: bool = False
    ) -> None:
        """Ask for `cached` scores only if the weights stay as they were loaded."""
        self.model, self.encoder = model, Encoder(model)
        self.route = choose_route(model, use_tree)
        self.attention = None if self.route.padded_because else TreeAttention()
        logits = prefix_tree.VOCABULARY_SLICE["cuda"] if self.attention else self.encoder.vocabulary
        self.budget = budget or token_budget(model, logits)
        self.cache = cache_for(model) if cached else None
        self.computed = 0  # how many requests the network has been given

    @contextmanager
    def running(self, use_tree: bool = True) -> Iterator[None]:
        """Training needs this block around its backward passes too, as they may run layers again."""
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
            "path": "prefix tree" if self.attention else f"padded, because {self.route.padded_because}",
        }

    def fits_tree(self, requests: Sequence[Request]) -> bool:
        unread = self.scores_text  # a continuation's last token is only predicted
        return max(len(request.tokens) for request in requests) - unread <= self.route.tree_length

    def forward(self, requests: Sequence[Request], budget: int) -> LogProbs:
        model, tree = self.model, self.attention if self.fits_tree(requests) else None
        rows = budget if self.route.can_pad else 1
        with self.running(use_tree=tree is not None):
            if model.blend:
                parts = (
                    blended.with_tree(model, tree, requests, budget)
                    if tree
                    else blended.with_padding(model, requests, rows)
                )
                return LogProbs(model.blend(*parts, torch.tensor([x.characters for x in requests])))
            if model.head is not None:
                if tree:
                    states = torch.cat(
                        [*prefix_tree.tail_states(model, tree, requests, [-1] * len(requests), budget)]
                    )
                else:
                    states = padded.last_hidden_states(model, requests, rows)
                return LogProbs(model.head(states.to(model.head.weight))[:, 0].float())
            if tree:
                return prefix_tree.log_probs(model, tree, requests, budget)
            return (padded.pseudo_log_probs if model.masked else padded.log_probs)(model, requests, rows)

    def logits(self, requests: Sequence[Request], budget: int | None = None) -> Tensor:
        """[request]: what a softmax over an item's choices takes. Gradients flow through it."""
        return self.forward(requests, budget or self.budget).scores

    @torch.no_grad()
    def compute(self, requests: Sequence[Request]) -> list[Entry]:
        while True:
            try:
                scores, greedy = self.forward(requests, self.budget)
                self.computed += len(requests)
                is_greedy = [None] * len(requests) if greedy is None else greedy.tolist()
                return list(zip(scores.tolist(), is_greedy, strict=True))
            except torch.OutOfMemoryError:
                if self.budget == 1:
                    raise UserError(
                        f"{self.model.name} runs out of memory on one text. Use more GPUs, fewer shots, or "
                        "`precision: bfloat16`."
                    ) from None
            self.budget //= 2
            print(f"Out of memory. Going on with {self.budget} tokens at a time.", file=sys.stderr)
            torch.cuda.empty_cache()

    def score_requests(self, requests: Sequence[Request], heads_off: Heads = ()) -> list[Entry]:
        """Each distinct request is computed once, and not at all if the cache has it."""
        keys = [key_of(*request, sorted(heads_off)) for request in requests]
        found = self.cache.look_up(keys) if self.cache else {}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in found}
        if missing:
            network = self.model.network
            with gated(network, gates_without(network, heads_off)) if heads_off else nullcontext():
                new = dict(zip(missing, self.compute(list(missing.values())), strict=True))
            if self.cache:
                self.cache.add({key: entry for key, entry in new.items() if np.isfinite(entry[0])})
            found |= new
        return [found[key] for key in keys]

    def sharing_shots(self) -> AbstractContextManager[None]:
        """Each group of items hands its shots to the next, so the weights must not change in this block."""
        return self.attention.keeping_trunks() if self.attention else nullcontext()

    def score_encoded(
        self, items: Sequence[Item], encoded: Sequence[Encoded], heads_off: Heads = ()
    ) -> list[Scored]:
        entries = iter(self.score_requests([x for item in encoded for x in item.requests], heads_off))
        results = []
        for item, tokens in zip(items, encoded, strict=True):
            values, greedy = zip(*(next(entries) for _ in tokens.requests), strict=True)
            if not np.isfinite(values).all():
                raise UserError(
                    f"Row {item.row}: {self.model.name} gave a score that is not a number. "
                    "Check its weights, and use `precision: float32`."
                )
            scores = np.array(values) if self.scores_text else log_softmax(values)
            results.append(Scored(scores, tokens.shots, tokens.truncated, None if None in greedy else greedy))
        return results

    def score(
        self,
        items: Sequence[Item],
        shots: Sequence[Item] = (),
        label: str | None = None,
        heads_off: Heads = (),
    ) -> list[Scored]:
        if shots and not self.scores_text:
            raise UserError(f"{self.model.name} answers through a fine-tuned head, which takes no shots.")
        results = []
        # A masked model shares nothing between items, and is slow enough to report on each few.
        size = GROUP // 32 if self.model.masked and self.scores_text else GROUP
        with (
            self.sharing_shots(),
            tqdm(total=len(items), desc=label, unit="item", disable=not label) as progress,
        ):
            for first in range(0, len(items), size):
                group = items[first : first + size]
                results += self.score_encoded(
                    group, [self.encoder.encode(x, shots) for x in group], heads_off
                )
                progress.update(len(group))
        return results
