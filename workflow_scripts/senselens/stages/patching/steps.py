"""The patching stage's steps. Each imports what it needs, so that planning waits for none of it."""

from senselens.models.spec import Precision
from senselens.step import Input, Output


def patch_pairs(
    out: Output,
    model: Input,
    items: Input,
    pairs: list[Input],
    count: int,
    exact: int,
    top: int,
    precision: Precision,
    seed: int,
) -> None:
    """Find every head's and MLP's effect on up to --count pairs of the rows in --items."""
    from . import effects

    effects.patch_pairs(out, model, items, pairs, count, exact, top, precision, seed)


def patching_tables(effects: list[Input], patching: Output, checks: Output) -> None:
    """Gather all effects, and the checks of the top heads."""
    from .tables import build

    build(patching, checks, effects)


def patching_figures(patching: Input, out: Output) -> None:
    """Draw the effects, as layers by heads."""
    from .figures import draw

    draw(out, patching)
