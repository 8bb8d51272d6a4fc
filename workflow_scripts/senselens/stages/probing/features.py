"""All that a probe needs from a model, so that the probes themselves run none."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from senselens.errors import UserError
from senselens.items import Item, read_items, sample_items
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.local import LocalScorer
from senselens.scoring.prompts import draw_shots
from senselens.stages.attention.archive import write_arrays
from senselens.stages.attention.pooling import pool

RANDOM_DRAWS = 3  # of untrained weights, which differ in how much they give away


def with_noise(item: Item, seed: int) -> Item | None:
    """The item with one useless statement negated, if it has one that can be."""
    useless = [(at, s.negated) for at, s in enumerate(item.statements) if s.height is None and s.negated]
    if not useless:
        return None
    at, negated = random.Random(f"{seed} {item.row}").choice(useless)
    statements = list(item.statements)
    statements[at] = statements[at]._replace(text=negated, negated=statements[at].text)
    return replace(item, statements=tuple(statements))


def correctness(
    scorer: LocalScorer, items: Sequence[Item], shots: Sequence[Item], seed: int
) -> dict[str, NDArray]:
    """[item]: 1 or 0, as it is and with noise; NaN for an item that admits no noise."""
    versions = {(0, at): item for at, item in enumerate(items)}
    versions |= {(1, at): noisy for at, item in enumerate(items) if (noisy := with_noise(item, seed))}
    order = sorted(versions, key=lambda key: key[1])  # an item shares a prefix with its noisy copy
    correct = np.full((2, len(items)), np.nan)
    for key, scored in zip(
        order, scorer.score([versions[key] for key in order], shots, "noise test"), strict=True
    ):
        correct[key] = scored.scores.argmax() == versions[key].gold
    return {"correct": correct[0], "correct_noisy": correct[1]}


def save_features(
    out: Path,
    model: Path,
    items: Path,
    count: int,
    seed: int,
    training: Path | None = None,
    shots: int = 0,
    precision: Precision = "float32",
) -> None:
    resolved, chosen = read_resolved(model), sample_items(read_items(items), count, seed)
    if not chosen or not chosen[0].statements:
        raise UserError(f"{items} has no items with a reasoning tree. Leave this task out of probing.tasks.")
    refuse_trained(resolved, chosen)
    examples = draw_shots(read_items(training), shots, seed) if training else []
    # Seed 0 would be tiny-neo's own weights.
    draws = range(seed + 1, seed + 1 + RANDOM_DRAWS)
    untrained = np.stack(
        [
            pool(load(resolved, precision, eager=True, random_seed=draw), chosen, examples)["features"]
            for draw in draws
        ]
    )
    loaded = load(resolved, precision, eager=True)
    arrays = {**pool(loaded, chosen, examples), "features_random": untrained}
    scorer = LocalScorer(loaded, cached=True)
    write_arrays(
        out,
        arrays | correctness(scorer, chosen, examples, seed),
        model=scorer.provenance,
        settings={"items": count, "shots": shots, "seed": seed},
        items=str(items),
        counts={"items": len(chosen), "lost_shots": int((arrays["shots"] < shots).sum())},
    )
