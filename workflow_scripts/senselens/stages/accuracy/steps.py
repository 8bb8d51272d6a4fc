"""The accuracy stage's steps. Each imports what it needs, so that planning waits for none of it."""

from pathlib import Path

from senselens.models.spec import Precision
from senselens.step import Input, Output, reads

from .plan import TaskRole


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
    uses_blend: bool = True,
    merge: list[Input] = [],  # noqa: B006
) -> None:
    """Score each choice of each item. The shard [i, n] is every n-th item from the i-th.

    If other jobs have scored the shards, give their files as --merge, and no model is run.
    """
    from . import scores

    if merge:
        scores.merge_shards(out, merge, items)
    else:
        scores.score_items(
            out, model, items, precision, choices_alone, training, shots, seed, shard, uses_blend
        )


@reads(lambda kept, **_: kept)
def accuracy_tables(
    scores: list[Input],
    out: list[Output],
    roles: dict[str, TaskRole],
    kept: list[Path],
    reference: str,
) -> None:
    """Gather scores into the tables that --out names. --kept has the scores of deleted checkpoints."""
    from .tables import build

    build({path.stem: path for path in out}, scores, kept, roles, reference or None)


def write_answers(scores: list[Input], out: Output, roles: dict[str, TaskRole]) -> None:
    """Write a sheet for each scores file, with the questions and the chosen answers in words."""
    from .answers import write

    write(out, scores, roles)


def accuracy_figures(summary: Input, accuracy: Input, out: Output, bases: dict[str, str]) -> None:
    """Draw accuracy against steps, chance, shots and size. --bases maps fine-tuned models to their bases."""
    from .figures import draw

    draw(out, summary, accuracy, bases)
