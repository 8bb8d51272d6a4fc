"""Scoring the windows of documents. They share no prefixes, so the network's own causal attention is fastest.

As with the prefix tree, the logits are made in slices, and only where a token is scored.
"""

from collections.abc import Sequence

from senselens.engines.engine import Request
from senselens.engines.padded import batches
from senselens.engines.prefix_tree import add_states, tally_of
from senselens.engines.rows import shared_rows
from senselens.engines.tally import LogProbs
from senselens.engines.transfers import to_device
from senselens.models.model import Model


def log_probs(model: Model, requests: Sequence[Request], budget: int) -> LogProbs:
    """Return each window's log-probability."""
    # The blocks of a document that lie in one window need only one pass.
    rows, requests_by_row = shared_rows(requests, model.short_length)
    tally, planned = tally_of(model, requests, budget), batches(model, rows, budget)
    picks = [
        tally.plan_rows([requests_by_row[row] for row in batch], len(rows[batch[0]])) for batch, _ in planned
    ]
    picks = to_device(picks, model.output_layer.weight.device)
    for (_, inputs), batch_picks in zip(planned, picks, strict=True):
        add_states(model, tally, model.body(**inputs, use_cache=False).last_hidden_state, batch_picks)
    return tally.totals()
