"""The fine-tuning stage's steps. Each imports what it needs, so that planning waits for none of it."""

import os
from pathlib import Path

from senselens.files import sha256
from senselens.models.folders import TRAINING_FILE
from senselens.models.resolved import read_resolved, write_resolved
from senselens.models.spec import Precision
from senselens.step import ExtraOutput, Input, Output, reads
from senselens.study.study import Tuning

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


@reads(lambda checkpoint, **_: checkpoint.glob(TRAINING_FILE))
def score_steps(out: Output, model: Input, checkpoint: Path, items: Input, precision: Precision) -> None:
    """Score the steps that `keep_every` saved in --checkpoint, which --model records."""
    from .kept_steps import score

    score(out, checkpoint, items, precision)


def finetune_tables(
    models: list[Input],
    scores: list[Input],
    steps: list[Input],
    out: list[Output],
    tunings: dict[str, Tuning],
    metrics: dict[str, str],
) -> None:
    """Compare each fine-tuned model with its base. --metrics has each task's headline metric."""
    from .tables import build

    checkpoints = [Path(read_resolved(path).source) for path in models]
    build({path.stem: path for path in out}, scores, steps, checkpoints, tunings, metrics)


def finetune_figures(finetune: Input, seeds: Input, training: Input, steps: Input, out: Output) -> None:
    """Draw the gains from fine-tuning, their spread over seeds, and the training curves."""
    from .figures import draw

    draw(out, finetune, seeds, training, steps)
