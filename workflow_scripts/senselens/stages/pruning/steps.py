"""The pruning stage's steps. Each imports what it needs, so that planning waits for none of it."""

from senselens.models.spec import Precision
from senselens.step import Input, Output

from .names import Order


def prune_heads(
    out: Output,
    outcomes: Output,
    head_orders: Output,
    model: Input,
    items: Input,
    training: Input,
    orders: list[Order],
    fractions: list[float],
    random_seeds: int,
    measured_items: int,
    order_items: int,
    precision: Precision,
    seed: int,
) -> None:
    """Measure accuracy on --items as heads are switched off, in orders that are chosen on --training."""
    from .curves import prune

    prune(
        out,
        outcomes,
        head_orders,
        model,
        items,
        training,
        orders,
        fractions,
        random_seeds,
        measured_items,
        order_items,
        precision,
        seed,
    )


def pruning_table(
    outcomes: list[Input], head_orders: list[Input], pruning: Output, tests: Output, importance: Output
) -> None:
    """Gather the curves from their items' outcomes, and test each order against the random ones."""
    from .tables import build

    build(pruning, tests, importance, outcomes, head_orders)


def pruning_figures(pruning: Input, out: Output) -> None:
    """Draw the pruning curves."""
    from .figures import draw

    draw(out, pruning)
