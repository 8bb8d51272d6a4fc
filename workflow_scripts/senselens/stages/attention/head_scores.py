"""What kind of head each head is, measured on random tokens repeated twice."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from senselens.files import write_csv, write_provenance
from senselens.models.heads import gated, gates_without, head_grid
from senselens.models.load import load
from senselens.models.model import Model
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.scoring.encode import Encoder

from .archive import HEAD_SCORES, write_arrays
from .weights import attention_maps

LENGTH = 50
SEQUENCES = 8
ABLATED = 5
# A few heads break a model by themselves, so losses vary far more between draws than between sequences.
CONTROLS = 20
LOSS_SEQUENCES = 3


def repeated_tokens(model: Model, seed: int) -> Tensor:
    """[sequence, 1 + 2 * length]: a start token, different random tokens, and the same again."""
    vocabulary = np.setdiff1d(np.arange(len(model.tokenizer)), model.tokenizer.all_special_ids)
    length, random = min(LENGTH, (model.window - 2) // 2, len(vocabulary)), np.random.default_rng(seed)
    once = np.stack([random.choice(vocabulary, length, replace=False) for _ in range(SEQUENCES)])
    return torch.from_numpy(np.hstack([np.full((SEQUENCES, 1), Encoder(model).start_token), once, once]))


def sequence_maps(model: Model, sequences: Tensor) -> Iterator[Tensor]:
    """Each sequence's [layer, head, query, key] weights. A masked model also gets its closing token."""
    closing, length = Encoder(model).closing if model.masked else [], sequences.shape[1]
    for _, weights in attention_maps(model, [[*row, *closing] for row in sequences.tolist()]):
        yield weights[..., :length, :length]


def measure(model: Model, sequences: Tensor) -> dict[str, NDArray]:
    """Each score, as [layer, head]."""
    length = sequences.shape[1] // 2
    every = torch.arange(2, 2 * length + 1)  # from where the previous token is not also the first
    second = torch.arange(length + 1, 2 * length + 1)
    cells = [
        (every, every - 1),
        (every, every * 0),
        (every, every),
        (second, second - length),
        (second, second - length + 1),
    ]
    totals = torch.zeros(len(cells), *head_grid(model.network))
    for weights in sequence_maps(model, sequences):
        totals += torch.stack([weights[:, :, queries, keys].mean(-1) for queries, keys in cells])
    return dict(zip(HEAD_SCORES, (totals / len(sequences)).numpy(), strict=True))


@torch.no_grad()
def loss_by_position(model: Model, sequences: Tensor, heads_off: NDArray) -> NDArray:
    """[2 * length]: the mean loss on each token after the start token."""
    tokens = sequences.to(model.device)
    with model.running(), gated(model.network, gates_without(model.network, heads_off.tolist())):
        logits = model.network(input_ids=tokens, use_cache=False).logits[:, :-1].float()
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none"
    )
    return losses.view(len(tokens), -1).mean(0).cpu().numpy()


def ablate(model: Model, ranked: NDArray, seed: int) -> dict[str, NDArray]:
    """The loss without the top induction heads, and without as many random ones, on fresh tokens."""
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


def score_heads(out: Path, induction: Path, model: Path, seed: int, precision: Precision = "float32") -> None:
    """Every head's scores, and the evidence that the top induction heads do the copying."""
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
