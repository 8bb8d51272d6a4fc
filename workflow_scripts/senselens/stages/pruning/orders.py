"""For each order, a [layer, head] priority: the lowest goes first."""

from collections.abc import Collection, Sequence

import torch
from numpy.typing import NDArray

from senselens.files.progress import Progress
from senselens.interpret.archive import HEAD_SCORES, normalised_entropy
from senselens.interpret.head_scores import measure, repeated_tokens
from senselens.interpret.pooling import has_context, pool
from senselens.items import Item
from senselens.models.heads import gated, gates_without
from senselens.models.model import Model
from senselens.scoring.scorer import LocalScorer

# A head with a low entropy watches one place in the context, or one rank among the numbers.
ENTROPIES = {"position-entropy": "by_position", "size-entropy": "by_rank"}
SCORES = {name.replace("_", "-"): name for name in HEAD_SCORES}
IMPORTANCES = {"least-important": 1, "most-important": -1}


def by_attention(
    model: Model, items: Sequence[Item], orders: Collection[str], seed: int
) -> dict[str, NDArray]:
    """Return the priorities that are read from attention weights. Load the model with `eager=True`."""
    priorities: dict[str, NDArray] = {}
    with_context = list(filter(has_context, items))
    if with_context and not ENTROPIES.keys().isdisjoint(orders):
        pooled = pool(model, with_context)
        priorities |= {
            name: normalised_entropy(pooled[key]) for name, key in ENTROPIES.items() if key in pooled
        }
    if not SCORES.keys().isdisjoint(orders):
        scores = measure(model, repeated_tokens(model, seed))
        priorities |= {name: -scores[key] for name, key in SCORES.items()}
    return priorities


def importance(scorer: LocalScorer, items: Sequence[Item]) -> NDArray:
    """Return [layer, head]: the mean size of the gradient of an item's loss with respect to a gate on the
    head.
    """
    network = scorer.engine.model.network.requires_grad_(False)
    gates = gates_without(network, ()).requires_grad_()
    total = torch.zeros_like(gates)
    with gated(network, gates):
        for item in Progress(items, desc="importance", unit="item"):
            loss = -scorer.engine.logits(scorer.encoder.encode(item).requests).log_softmax(0)[item.gold]
            total += torch.autograd.grad(loss, gates)[0].abs()
    return (total / len(items)).numpy()


def by_gradient(scorer: LocalScorer, items: Sequence[Item], orders: Collection[str]) -> dict[str, NDArray]:
    """Return the priorities that go by the heads' importance, if one of `orders` needs them."""
    if IMPORTANCES.keys().isdisjoint(orders):
        return {}
    importances = importance(scorer, items)
    return {name: sign * importances for name, sign in IMPORTANCES.items()}
