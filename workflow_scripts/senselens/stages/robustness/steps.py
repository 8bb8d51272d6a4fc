"""The robustness stage's steps. Each imports what it needs, so that planning waits for none of it."""

from pathlib import Path

from senselens.models.spec import Precision
from senselens.step import EditableOutput, Input, Output, reads


def make_pairs(
    out: Output,
    items: Input,
    method: str,
    count: int,
    seed: int,
    judge: Input | None = None,
    proposer: Input | None = None,
) -> None:
    """Reword up to --count items by one method."""
    from .pairs import make

    make.make_pairs(out, items, method, count, seed, judge, proposer)


@reads(lambda sheet, **_: [sheet])
def import_pairs(out: Output, items: Input, sheet: Path, method: str) -> None:
    """Read a sheet of pairs that a person wrote or corrected."""
    from .pairs.sheet import import_sheet

    import_sheet(out, items, sheet, method)


def export_pairs(out: EditableOutput, pairs: Input) -> None:
    """Write pairs as a sheet, for a person to check."""
    from .pairs.sheet import export_sheet

    export_sheet(out, pairs)


def score_pairs(out: Output, model: Input, items: Input, pairs: list[Input], precision: Precision) -> None:
    """Answer both items of each pair. Only pairs of the rows in --items count."""
    from . import answers

    answers.score_pairs(out, model, items, pairs, precision)


def robustness_tables(
    answer_files: list[Input],
    pair_files: list[Input],
    robustness: Output,
    pairs: Output,
    option_order: Output,
    prompt_formats: Output,
) -> None:
    """Gather the answers into rates, and count the items that each method could change."""
    from .tables import build

    build(robustness, pairs, option_order, prompt_formats, answer_files, pair_files)


def robustness_figures(robustness: Input, pairs: Input, out: Output) -> None:
    """Draw each model's rates, by task and method."""
    from .figures import draw

    draw(out, robustness, pairs)
