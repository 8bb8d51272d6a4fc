"""Attention files with planted heads, in the formats that the attention steps write."""

import numpy as np
import pandas as pd

from senselens.files import write_csv
from senselens.interpret.archive import HEAD_SCORES, write_arrays
from senselens.results.manifest import Manifest
from senselens.results.subjects import FineTune, Subject

ODD_NAME = 'v1.2 <b>$x^$ "it\'s" & co'
ODD_TOKENS = ["<script>", "alert(1)", "</script>", "<!--", " $x^$", "😀", "猫", "\n", " ", "{{ 7 }}"]
ODD_SHOWN = ["<script>", "alert(1)", "</script>", "<!--", " $x^$", "😀", "猫", "↵", "␣", "{{ 7 }}"]


def planted_maps(count, layers=2, heads=3):
    """Head number n, counted through the layers, looks n tokens back, or else at the first token."""
    weights = np.zeros((layers * heads, count, count), dtype=np.float32)
    for number, query in np.ndindex(layers * heads, count):
        weights[number, query, max(0, query - number)] = 1
    return weights.reshape(layers, heads, count, count)


def write_maps(folder, task, model, *items):
    """Each item is its tokens and its weights. Its last two tokens are the choice."""
    arrays = {"labels": np.array([f"row {index}" for index in range(len(items))], dtype=str)}
    for index, (tokens, weights) in enumerate(items):
        arrays |= {
            f"map_{index}": weights,
            f"tokens_{index}": np.array(tokens),
            f"span_names_{index}": np.array(["question", "choice"]),
            f"spans_{index}": np.array([[0, len(tokens) - 2], [len(tokens) - 2, len(tokens)]]),
        }
    path = folder / "attention" / task / f"{model}.npz"
    write_arrays(path, arrays)
    return path


def write_scores(folder, model, layers=2, heads=3, **planted):
    """Every score is 0.1, except those planted as `score={(layer, head): value}`. Rows come last first."""
    rows = [
        {"layer": at[0], "head": at[1], **{name: planted.get(name, {}).get(at, 0.1) for name in HEAD_SCORES}}
        for at in np.ndindex(layers, heads)
    ]
    path = folder / "heads" / f"{model}.csv"
    write_csv(path, pd.DataFrame(rows[::-1]))
    return path


def manifest_with(bases=None, task="t", recipe="quick"):
    """`bases` has the base of each fine-tuned model."""
    tuned = {name: FineTune(base, task, f"{base} + {recipe}") for name, base in (bases or {}).items()}
    return Manifest({name: Subject(name, fine_tune=x) for name, x in tuned.items()}, {}, {})
