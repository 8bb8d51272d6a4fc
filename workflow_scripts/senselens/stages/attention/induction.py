"""Every head's scores, and a test of whether the top induction heads do the copying."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from senselens.files import write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.interpret.archive import write_arrays
from senselens.interpret.head_scores import measure, repeated_tokens, sequence_maps
from senselens.models.heads import gated, gates_without, head_grid
from senselens.models.load import load
from senselens.models.model import Model
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision

ABLATED = 5
# A few heads break a model by themselves, so losses vary far more between draws than between sequences.
CONTROLS = 20
LOSS_SEQUENCES = 3


@torch.no_grad()
def loss_by_position(model: Model, sequences: Tensor, heads_off: NDArray) -> NDArray:
    """Return [2 * length]: the mean loss on each token after the start token, with some heads off."""
    tokens = sequences.to(model.device)
    with model.running(), gated(model.network, gates_without(model.network, heads_off.tolist())):
        logits = model.network(input_ids=tokens, use_cache=False).logits[:, :-1].float()
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none"
    )
    return losses.view(len(tokens), -1).mean(0).cpu().numpy()


def ablate(model: Model, ranked: NDArray, seed: int) -> dict[str, NDArray]:
    """Return the loss on fresh tokens: with all heads, without the top induction heads, and without random
    ones.
    """
    sequences, random = repeated_tokens(model, seed + 1)[:LOSS_SEQUENCES], np.random.default_rng(seed)
    count = max(1, min(ABLATED, len(ranked) // 8))
    controls = np.stack([random.permutation(ranked[count:])[:count] for _ in range(CONTROLS)])
    return {
        "induction_heads": ranked[:count],
        "random_heads": controls,
        "loss": loss_by_position(model, sequences, ranked[:0]),
        "loss_without_induction": loss_by_position(model, sequences, ranked[:count]),
        "loss_without_random": np.stack([loss_by_position(model, sequences, heads) for heads in controls]),
    }


def score_heads(
    out: Output, induction: Output, model: Input, seed: int, precision: Precision = "float32"
) -> None:
    """Write every head's scores, and the evidence that the top induction heads do the copying."""
    loaded = load(read_resolved(model), precision, eager=True)
    sequences = repeated_tokens(loaded, seed)
    scores = measure(loaded, sequences)
    heads = np.array(list(np.ndindex(head_grid(loaded.network))))
    ranked = heads[np.argsort(-scores["induction"].ravel(), kind="stable")]
    weights = next(sequence_maps(loaded, sequences[:1]))
    arrays = {"top_head": ranked[0], "top_map": weights[tuple(ranked[0])].numpy()}
    if not loaded.masked:  # which predicts no next token
        arrays |= ablate(loaded, ranked, seed)
    facts = {"model": loaded.provenance, "settings": {"seed": seed}}
    write_arrays(induction, arrays, **facts)
    write_provenance(out, **facts)
    columns = {name: values.ravel() for name, values in scores.items()}
    write_csv(out, pd.DataFrame({"layer": heads[:, 0], "head": heads[:, 1], **columns}))
