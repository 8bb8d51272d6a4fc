"""Which models, checkpoints and ways of training are compared with which."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import pandas as pd

from senselens.errors import warn
from senselens.statistics.noise import CHECKPOINTS
from senselens.statistics.outcomes import AVERAGE
from senselens.statistics.verdicts import Margins, judged

from .protocols import ASKING
from .runs import Runs

COLUMNS = [
    *("model", "reference", "shots", "task", "metric", "difference", "low", "high", "p", "p_holm", "n"),
    *("detectable", "noise", "verdict", "fixed", "broken"),
]


class Pair(NamedTuple):
    model: str
    reference: str
    family: tuple[str, ...]  # pairs with the same one are corrected together. It has one name within a run.
    is_latest: bool  # whether it is about where an entry stands now


def entries_of(runs: Runs) -> list[list[str]]:
    """In the config's order: each series' checkpoints, each single model, and each way of training."""
    found: dict[tuple[str, bool], list[str]] = {}
    for name, is_series in dict.fromkeys(x.entry for x in runs.board.evaluations):
        if name not in runs.way_of:
            found[name, is_series] = list(runs.series[name].values()) if is_series else [name]
        found |= {(way, False): [way] for way, own in runs.ways.items() if name in own.runs}
    return list(found.values())


def is_latest(runs: Runs, model: str) -> bool:
    """Whether it stands for its entry. An earlier checkpoint, a fine-tune's step or one seed does not."""
    member = runs.board.members.get(model)
    if any((member.series if member else model) in way.runs for way in runs.ways.values()):
        return False
    if not member:
        return True
    is_newest_run = not runs.is_earlier_run(member.series) and member.series not in runs.singles
    return is_newest_run and model == runs.last(member.series)


def at_last_shared_step(runs: Runs, models: list[str], other: str) -> tuple[str, str] | None:
    """A checkpoint of `models`, and what stands for the series or the way of `other` at the same step."""
    members, theirs, lasts = runs.board.members, dict[float, str](), [other]
    if other in members:
        theirs = runs.series[members[other].series]
    elif other in runs.ways and (seeds := [x for x in runs.ways[other].runs if x in runs.series]):
        theirs = dict.fromkeys(set.intersection(*(set(runs.series[x]) for x in seeds)), other)
        lasts = list(map(runs.last, seeds))
    shared = [(x, theirs[at]) for x in models if (at := runs.position(x)) is not None and at in theirs]
    return shared[-1] if shared and runs.are_on_one_axis([models[0], *lasts]) else None


def wanted_pairs(runs: Runs, reference: str) -> Iterator[Pair]:
    """Each checkpoint with the one before, and each entry with the reference or else the first entry."""
    entries, members = entries_of(runs), runs.board.members
    if reference and entries and reference not in {*members, *runs.singles, *runs.ways}:
        warn(f"{reference}, the reference, has no accuracy, so no model is compared with it.")

    def pair(model: str, other: str) -> Pair:
        names = (members[x].series if x in members else x for x in (model, other))
        family = tuple(dict.fromkeys(runs.way_of.get(name, name) for name in names))
        return Pair(model, other, family, is_latest(runs, model))

    neighbours = [
        (later, earlier) for own in runs.series.values() for earlier, later in pairwise(own.values())
    ]
    yield from (pair(*names) for names in neighbours)
    for models in entries:
        first = entries[0][-1]
        # A single first model is often the base of a run, so the run's first checkpoint is compared too.
        ends = [models[0], models[-1]] if first in runs.singles else models[-1:]
        found = {(x, reference or first): is_latest(runs, x) for x in (models if reference else ends)}
        # Where one of two runs is further on, they are also compared at the last step that both have.
        if reference not in members and (alike := at_last_shared_step(runs, models, reference or first)):
            found[alike] = is_latest(runs, models[-1])
        for (model, other), latest in found.items():
            # If the reference is run@200, do not list run@100 against run@200 a second time.
            if model != other and not {(model, other), (other, model)}.intersection(neighbours):
                yield pair(model, other)._replace(is_latest=latest)


def change_lines(runs: Runs, reference: str) -> Iterator[dict[str, Any]]:
    pairs, views = list(wanted_pairs(runs, reference)), list(runs.board.views())
    sizes = Counter(x.family for x in pairs)
    newest_of_seeds = {runs.last(name) for name in runs.series if name in runs.way_of}
    for pair in pairs:
        # Within a run, the verdicts in trends.csv take the other half of the 5%.
        families = 1 if sizes[pair.family] == 1 else runs.board.families * (2 if len(pair.family) == 1 else 1)
        for view in views:
            if found := runs.compare(pair.model, pair.reference, view):
                names = {"model": pair.model, "reference": pair.reference}
                family = runs.board.family(pair.family, view)
                # One seed that breaks counts too, if that is beyond its wobble.
                latest = pair.is_latest or (found["noise"] == CHECKPOINTS and pair.model in newest_of_seeds)
                yield names | found | {"family": family, "families": families, "latest": int(latest)}


def changes_table(runs: Runs, reference: str, margins: Margins) -> pd.DataFrame:
    columns = [*COLUMNS, "steps", "reference_steps", "latest", "precision", "reference_precision", *ASKING]
    return judged(change_lines(runs, reference), columns, ["family"], margins).drop(columns="family")


def comparisons_table(runs: Runs, margins: Margins) -> pd.DataFrame:
    """Every two entries on a task, and on the average. A series counts by its last checkpoint."""
    lines = []
    for view in runs.board.headline_views():
        if view.task != AVERAGE or len(runs.board.averaged) != 1:
            having = ([x for x in models if runs.seeds(x, view)] for models in entries_of(runs))
            for a, b in combinations([models[-1] for models in having if models], 2):
                is_part = any(x in runs.ways and y in runs.ways[x].runs for x, y in ((a, b), (b, a)))
                if not is_part and (found := runs.compare(a, b, view)):
                    lines.append({"model_a": a, "model_b": b} | found)
    columns = ["task", "model_a", "model_b", "difference", "low", "high", "p", "n", "shots", "p_holm"]
    return judged(lines, columns, ["task"], margins)
