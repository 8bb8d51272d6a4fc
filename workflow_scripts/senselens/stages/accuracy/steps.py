"""The accuracy stage's steps. Each imports what it needs, so that planning waits for none of it."""

from senselens.models.spec import Precision
from senselens.step import Input, Output


def score_items(
    out: Output,
    model: Input,
    items: Input,
    precision: Precision,
    choices_alone: bool,
    training: Input | None = None,
    shots: int = 0,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    merge: list[Input] = [],  # noqa: B006
) -> None:
    """Score each choice of each item. The shard [i, n] is every n-th item from the i-th.

    If other jobs have scored the shards, give their files as --merge, and no model is run.
    """
    from . import scores

    if merge:
        scores.merge_shards(out, merge, items)
    else:
        scores.score_items(out, model, items, precision, choices_alone, training, shots, seed, shard)


def accuracy_tables(
    scores: list[Input], accuracy: Output, comparisons: Output, baselines: Output, predictions: Output
) -> None:
    """Gather scores into accuracies, paired tests and predictions."""
    from .tables import build

    build(accuracy, comparisons, baselines, predictions, scores)


def accuracy_figures(accuracy: Input, out: Output, bases: dict[str, str]) -> None:
    """Draw accuracy against chance, shots and model size. --bases maps fine-tuned models to their bases."""
    from .figures import draw

    draw(out, accuracy, bases)
