"""The fine-tuning stage's steps. Each imports what it needs, so that planning waits for none of it."""

import os
from pathlib import Path
from typing import Any

from senselens.files import sha256
from senselens.models.resolved import read_resolved, write_resolved
from senselens.step import ExtraOutput, Input, Output

from .checkpoint import is_trained, resolve_checkpoint
from .recipes import Recipe


def fine_tune(
    out: Output, checkpoint: ExtraOutput, model: Input, items: Input, recipe: Recipe, seed: int
) -> None:
    """Train a checkpoint, unless the folder holds it already. --out records its place and revision."""
    if is_trained(checkpoint, read_resolved(model), sha256(items), recipe, seed):
        print(f"{checkpoint} was trained from this base, items, recipe and seed, so it is kept.")
    else:
        from .train import train

        train(checkpoint, model, items, recipe, seed)
    if os.environ.get("RANK", "0") == "0":  # of several processes, the first saves
        write_resolved(out, resolve_checkpoint(checkpoint))


def finetune_tables(
    models: list[Input],
    scores: list[Input],
    finetune: Output,
    seeds: Output,
    training: Output,
    tunings: dict[str, dict[str, Any]],
) -> None:
    """Compare each fine-tuned model with its base. --tunings has each one's base, task, recipe and seed."""
    from .tables import build

    build(finetune, seeds, training, scores, [Path(read_resolved(path).source) for path in models], tunings)


def finetune_figures(finetune: Input, seeds: Input, training: Input, out: Output) -> None:
    """Draw the gains from fine-tuning, their spread over seeds, and the training curves."""
    from .figures import draw

    draw(out, finetune, seeds, training)
