"""The attention stage's steps. Each imports what it needs, so that planning waits for none of it."""

from senselens.models.spec import Precision
from senselens.step import Input, Output


def save_attention(
    out: Output,
    model: Input,
    items: Input,
    rows: list[int] | None,
    texts: list[str],
    pooled_items: int,
    max_megabytes: float,
    seed: int,
    precision: Precision,
) -> None:
    """Save the full attention maps of some rows and texts, and attention pooled over many items."""
    from . import tensors

    tensors.save_attention(out, model, items, rows, texts, pooled_items, max_megabytes, seed, precision)


def explain_rows(
    out: Output, models: list[Input], items: Input, rows: list[int] | None, precision: Precision
) -> None:
    """Write a page for each row that explains the first model's answer, with any other model beside it."""
    from .explain import run

    run.explain_rows(out, models, items, rows, precision)


def score_heads(out: Output, induction: Output, model: Input, seed: int, precision: Precision) -> None:
    """Score what kind of head each head is, and test whether the top induction heads do the copying."""
    from . import head_scores

    head_scores.score_heads(out, induction, model, seed, precision)


def heads_table(scores: list[Input], heads: Output, bases: dict[str, str]) -> None:
    """Gather all models' head scores. --bases maps fine-tuned models to their bases."""
    from .tables import build

    build(heads, scores, bases)


def attention_figures(
    maps: list[Input],
    scores: list[Input],
    induction: list[Input],
    out: Output,
    layer: int | None,
    bases: dict[str, str],
) -> None:
    """Draw one layer's attention maps, the head scores and the induction test."""
    from .figures import draw

    draw(out, maps, scores, induction, layer, bases)


def build_viewer(maps: list[Input], scores: list[Input], out: Output) -> None:
    """Write the offline page for exploring attention maps."""
    from .viewer import build

    build(out, maps, scores)
