"""Reads the attention stage's result files, for its figures and its viewer."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from senselens.files import read_csv
from senselens.interpret.archive import HEAD_SCORES
from senselens.report.lettering import code_point
from senselens.results.manifest import Manifest

SCORE_NAMES = {score: score.replace("_", " ") for score in HEAD_SCORES}
INVISIBLE = {"\n": "↵", "\t": "⇥"}

Scores = dict[str, NDArray]  # each head score, as [layer, head]


@dataclass(frozen=True)
class ItemMaps:
    """The attention weights of one model on one item."""

    task: str
    model: str
    model_label: str
    label: str
    tokens: list[str]
    choice: range  # the tokens of the answer; empty for a user's own text
    weights: NDArray  # [layer, head, query, key]


def read_maps(paths: list[Path], manifest: Manifest) -> Iterator[ItemMaps]:
    """Yield the maps of one item at a time, from files named {task}/{model}.npz."""
    for path in paths:
        with np.load(path) as arrays:
            for index, label in enumerate(arrays["labels"].tolist()):
                weights, tokens = arrays[f"map_{index}"], arrays[f"tokens_{index}"].tolist()
                # The answer is the last span: a user's field may be called "choice" too.
                names, spans = arrays[f"span_names_{index}"].tolist(), arrays[f"spans_{index}"]
                choice = range(*spans[-1]) if names[-1:] == ["choice"] else range(0)
                task, model = path.parent.name, path.stem
                yield ItemMaps(task, model, manifest.label(task, model), label, tokens, choice, weights)


def read_scores(paths: list[Path]) -> dict[str, Scores]:
    """Return each model's head scores, from files named {model}.csv."""
    tables = {path.stem: read_csv(path).pivot(index="layer", columns="head") for path in paths}
    return {
        model: {kind: table[kind].to_numpy(float) for kind in HEAD_SCORES} for model, table in tables.items()
    }


def visible(token: str) -> str:
    """Return a token as it is shown. One that would leave no mark, or break the line, gets a sign."""
    if not token.strip(" "):
        return "␣" * len(token) or "∅"
    return "".join(char if char.isprintable() else INVISIBLE.get(char, code_point(char)) for char in token)
