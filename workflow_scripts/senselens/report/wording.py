"""Numbers, names and verdicts as the report and its figures write them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from senselens.paths import FINE_TUNED_NAME

SIGNIFICANCE_LEVEL = 0.05
MISSING = "n/a"


def number(value: Any, form: str = ".2f", scale: float = 1) -> str:
    return MISSING if pd.isna(value) else format(value * scale, f"{form[:-3]}z{form[-3:]}")


def whole(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{int(value):,}"


def hundredths(value: Any) -> str:
    return number(value, ".1f", 100)


def percent(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{hundredths(value)}%"


def interval(value: Any, low: Any, high: Any, form: str = ".1f", scale: float = 100, unit: str = "") -> str:
    if pd.isna(value):
        return MISSING
    bounds = "" if pd.isna(low) else f" [{number(low, form, scale)}, {number(high, form, scale)}]"
    return f"{number(value, form, scale)}{unit}{bounds}"


def estimate(line: Any, column: str, form: str = ".1f", scale: float = 100, unit: str = "") -> str:
    """Of a table's line that has `column`, `column_low` and `column_high`."""
    value, low, high = (getattr(line, f"{column}{end}") for end in ("", "_low", "_high"))
    return interval(value, low, high, form, scale, unit)


def p_value(p: Any) -> str:
    if p < 0.001:
        return "<0.001"
    return (
        "0.049" if 0.049 < p < SIGNIFICANCE_LEVEL else number(p, ".3f")
    )  # rounding must not cross the level


def direction(line: Any) -> int:
    """1 or -1 for a `difference` whose Holm-corrected p is below the level, and otherwise 0."""
    return (1 if line.difference > 0 else -1) if line.p_holm < SIGNIFICANCE_LEVEL else 0


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    found = list(names)
    if len(found) > most:
        found = [*found[: most - 1], f"{len(found) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def series_name(task: str, model: str, shots: int = 0) -> str:
    """A model's name for readers. Give no `task` where the model is shown by itself.

    `gpt2+piqa+auto` is "gpt2 + auto" on PIQA, which is one name across tasks. Elsewhere it is
    "gpt2 + auto on piqa".
    """
    name = model.replace(f"+{task}+", " + ", 1)
    if name == model and (parts := FINE_TUNED_NAME.fullmatch(model)):
        name = f"{series_name(parts[2], model)} on {parts[2]}"
    return name + (f", {shots}-shot" if shots else "")


def with_series(table: pd.DataFrame) -> pd.DataFrame:
    lines = table.itertuples()
    return table.assign(series=[series_name(x.task, x.model, getattr(x, "shots", 0)) for x in lines])


def shortened(text: str, most: int = 1200) -> str:
    if len(text) <= most + 50:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters not shown …] {text[-most // 2 :]}"


def corrected_p(line: Any) -> str:
    p = p_value(line.p_holm)
    return f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
