"""A number in a table or a sentence. It keeps its value, so that each export can write it in its own way."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Estimate

MISSING = "n/a"
BEST, TIED = "best", "tied"


def half_up(value: float) -> float:
    """Return a value whose halves round away from zero, as in a spreadsheet.

    Left alone, 53.75 would become 53.8 but 28.75 would become 28.7, because 100 * 0.2875 is 28.7499….
    """
    return round(float(value), 9) * (1 + 1e-14)


@dataclass(frozen=True)
class Number:
    value: Any
    low: Any = None
    high: Any = None
    digits: int = 1
    scale: float = 100  # most numbers are rates, and are shown in percent
    sign: str = ""  # "+" shows the sign of a gain too
    unit: str = ""
    note: str = ""  # such as "*", or " (acc_norm)"
    # Only the page shows these.
    link: str = ""
    rank: str = ""  # BEST or TIED, in its column
    axis: tuple[float, float] | None = None  # the ends of the scale on which its interval is drawn

    def noted(self, note: str) -> "Number":
        return replace(self, note=self.note + note)

    def written(self, value: Any) -> str:
        return MISSING if pd.isna(value) else f"{half_up(value * self.scale):{self.sign}z,.{self.digits}f}"

    def exported(self, value: Any) -> str:
        """Return the value as a spreadsheet reads it, without separators or a plus sign."""
        return "" if pd.isna(value) else f"{half_up(value * self.scale):z.{self.digits}f}"

    @property
    def bounds(self) -> str:
        if pd.isna(self.value) or pd.isna(self.low):
            return ""
        return f" [{self.written(self.low)}, {self.written(self.high)}]"

    @property
    def band(self) -> list[float]:
        """Where the interval's start, the value and the interval's end lie on the axis, in percent."""
        least, most = self.axis or (0, 1)
        return [
            round(100 * (point - least) / (most - least), 1) for point in (self.low, self.value, self.high)
        ]

    @property
    def figure(self) -> str:
        return MISSING if pd.isna(self.value) else self.written(self.value) + self.unit

    def __str__(self) -> str:
        return self.figure + self.bounds + self.note


class PValue(Number):
    def written(self, value: Any) -> str:
        if 0.049 < value < SIGNIFICANCE_LEVEL:  # rounding must not cross the level
            return "0.049"
        return "<0.001" if value < 0.001 else f"{value:.3f}"

    def exported(self, value: Any) -> str:
        return "" if pd.isna(value) else f"{value:.3g}"


Cell = str | Number


def plain(value: Any, digits: int = 2) -> Number:
    """Return a number that is no rate, such as a loss."""
    return Number(value, digits=digits, scale=1)


def whole(value: Any) -> Number:
    return plain(value, 0)


def percent(value: Any) -> Number:
    return Number(value, unit="%")


def estimate_cell(estimate: Estimate | None, in_units: bool = False, note: str = "") -> Number:
    """Return an estimate with its interval: a rate in percent, or any other figure as it is."""
    value, low, high = estimate[:3] if estimate else (None, None, None)
    return Number(value, low, high, digits=3 if in_units else 1, scale=1 if in_units else 100, note=note)


def with_interval(line: Any, column: str, **form: Any) -> Number:
    """Return a number from a table's line that has `column`, `column_low` and `column_high`."""
    return Number(*(getattr(line, f"{column}{end}") for end in ("", "_low", "_high")), **form)
