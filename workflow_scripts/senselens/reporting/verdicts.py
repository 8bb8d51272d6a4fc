"""How each run stands against chance and the baselines, by the Holm-corrected tests."""

from typing import Any, NamedTuple

import pandas as pd

from senselens.reporting.runs import RUN
from senselens.reporting.wording import BASELINES, direction

BEATS_ALL = "beats chance and measured baselines"
BEATS_CHANCE = "beats chance, not all baselines"
UNCLEAR = "may be chance"
BELOW = "below chance"


class Standing(NamedTuple):
    verdict: str
    unbeaten: list[str]  # the no-reasoning baselines that the run is not shown to beat
    tested: int  # how many of them were measured: the choices alone need not be


def standings(baselines: pd.DataFrame) -> dict[tuple[Any, ...], Standing]:
    """By task, model and shots."""
    found = {}
    for run, tests in baselines.groupby(RUN, sort=False):
        signs = {test.baseline: direction(test) for test in tests.itertuples()}
        unbeaten = [name for name in BASELINES if signs.get(name, 1) < 1]
        verdicts = {1: BEATS_CHANCE if unbeaten else BEATS_ALL, 0: UNCLEAR, -1: BELOW}
        found[run] = Standing(verdicts[signs["chance"]], unbeaten, len(signs.keys() & BASELINES))
    return found


def real_or_noise(line: Any) -> str:
    return "real" if direction(line) else "may be noise"
