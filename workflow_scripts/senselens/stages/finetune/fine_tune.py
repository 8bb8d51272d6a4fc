"""The step that makes a checkpoint. It trains only if the one that is there is not the one asked for."""

import os
from dataclasses import replace

from senselens.files import sha256
from senselens.files.roles import ExtraOutput, Input, Output
from senselens.models.resolved import read_resolved, write_resolved
from senselens.study.recipes import Recipe

from .checkpoint import is_trained, resolve_checkpoint


def fine_tune(
    out: Output, checkpoint: ExtraOutput, model: Input, items: Input, recipe: Recipe, seed: int
) -> None:
    """Train a checkpoint, unless the folder holds it already. --out records its place and revision."""
    if is_trained(checkpoint, read_resolved(model), sha256(items), recipe, seed):
        print(f"{checkpoint} was trained from this base, items, recipe and seed, so it is kept.")
    else:
        from .train import train  # which takes seconds to import

        train(checkpoint, model, items, recipe, seed)
    if os.environ.get("RANK", "0") == "0":  # of several processes, the first saves
        write_resolved(out, replace(resolve_checkpoint(checkpoint), own_tasks=(items.parent.name,)))
