"""Reads the attention stage's result files, for its figures and its viewer."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from senselens.errors import UserError
from senselens.files import read_csv
from senselens.report.lettering import code_point

from .archive import HEAD_SCORES, REBUILD, open_arrays

SCORE_NAMES = {score: score.replace("_", " ") for score in HEAD_SCORES}
INVISIBLE = {"\n": "↵", "\t": "⇥"}

Scores = dict[str, NDArray]  # each head score, as [layer, head]


@dataclass(frozen=True)
class ItemMaps:
    task: str
    model: str
    label: str
    tokens: list[str]
    choice: range  # the tokens of the answer; empty for a user's own text
    weights: NDArray  # [layer, head, query, key]


def read_maps(paths: list[Path], scores: dict[str, Scores]) -> Iterator[ItemMaps]:
    """One item at a time, from files named {task}/{model}.npz."""
    for path in paths:
        with open_arrays(path) as arrays:
            for index, label in enumerate(arrays["labels"].tolist()):
                weights, tokens = arrays[f"map_{index}"], arrays[f"tokens_{index}"].tolist()
                if weights.shape[2:] != (len(tokens),) * 2 or not np.isfinite(weights.sum()):
                    raise UserError(f"{path}, {label}: the maps are not one number per token pair. {REBUILD}")
                if path.stem in scores and grid(scores[path.stem]) != weights.shape[:2]:
                    raise UserError(f"{path} has other layers or heads than its head scores. {REBUILD}")
                # The answer is the last span: a user's field may be called "choice" too.
                names, spans = arrays[f"span_names_{index}"].tolist(), arrays[f"spans_{index}"]
                choice = range(*spans[-1]) if names[-1:] == ["choice"] else range(0)
                yield ItemMaps(path.parent.name, path.stem, label, tokens, choice, weights)


def read_scores(paths: list[Path]) -> dict[str, Scores]:
    """By model, from files named {model}.csv."""
    return {path.stem: score_grids(path) for path in paths}


def score_grids(path: Path) -> Scores:
    try:
        table = read_csv(path).pivot(index="layer", columns="head")
        scores = {score: table[score].to_numpy(float) for score in HEAD_SCORES}
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is not a table of head scores ({error}). {REBUILD}") from None
    layers, heads = grid(scores)
    numbered = [*table.index, *table[HEAD_SCORES[0]].columns] == [*range(layers), *range(heads)]
    if not numbered or not np.isfinite(list(scores.values())).all():
        raise UserError(f"{path} lacks a score for some head. {REBUILD}")
    return scores


def grid(scores: Scores) -> tuple[int, ...]:
    return scores[HEAD_SCORES[0]].shape


def visible(token: str) -> str:
    """A token that would leave no mark, or break the line, gets a sign that shows."""
    if not token.strip(" "):
        return "␣" * len(token) or "∅"
    return "".join(char if char.isprintable() else INVISIBLE.get(char, code_point(char)) for char in token)
