"""The effect of every head and MLP on half of the pairs, and a check of the top heads on the other half."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import write_csv, write_provenance
from senselens.files.progress import Progress
from senselens.files.roles import Input, Output
from senselens.items import read_items, require_questions
from senselens.models.heads import head_grid
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.report.notes import with_reasons
from senselens.scoring.scorer import LocalScorer, local_scorer
from senselens.statistics.intervals import Estimate, mean, ratio
from senselens.tasks.pairs import read_pairs

from .aligned import Aligned, align_all
from .patcher import Part, Patcher
from .tables import EFFECT_COLUMNS

RANDOM_DRAWS = 3  # for each pair that checks the top heads
FEWEST_GROUPS = 6  # three in each half


def halves(pairs: Sequence[Aligned], count: int, seed: int) -> tuple[list[Aligned], list[Aligned]]:
    """Return up to `count` pairs, in two halves that share no group."""
    drawn = random.Random(seed).sample(pairs, min(count, len(pairs)))
    choosing = set(list(dict.fromkeys(pair.group for pair in drawn))[::2])
    first_half = [pair for pair in drawn if pair.group in choosing]
    return first_half, [pair for pair in drawn if pair.group not in choosing]


def patchers(scorer: LocalScorer, pairs: Sequence[Aligned], label: str) -> Iterator[Patcher]:
    return (Patcher(scorer, pair) for pair in Progress(pairs, desc=label, unit="pair"))


def find_effects(scorer: LocalScorer, pairs: Sequence[Aligned], exact: int) -> tuple[Estimate, pd.DataFrame]:
    """Return the mean gap, and a line for each head and MLP. If the gap may be 0, there are no lines.

    An effect is a ratio of two means over pairs. The strongest parts are chosen on these same pairs, so their
    effects are a little too high, which is why `check_top_heads` takes other pairs.
    """
    attributions = [(patcher.gap, patcher.estimates()) for patcher in patchers(scorer, pairs, "attribution")]
    gaps, by_pair = zip(*attributions, strict=True)
    groups, estimates = [pair.group for pair in pairs], np.stack(by_pair, -1)  # [layer, part, pair]
    gap = mean(gaps, groups)
    if not (gap.low > 0 or gap.high < 0):
        return gap, pd.DataFrame(columns=EFFECT_COLUMNS)
    mlp = estimates.shape[1] - 1
    parts: list[Part] = [(layer, head) for layer in range(len(estimates)) for head in range(mlp + 1)]
    by_strength = sorted(parts, key=lambda part: -abs(estimates[part].mean()))
    # MLPs are larger than heads, and would take all places in one list.
    heads = [part for part in by_strength if part[1] < mlp]
    mlps = [part for part in by_strength if part[1] == mlp]
    strongest = heads[:exact] + mlps[: math.ceil(exact / 4)]
    restored = [
        [patcher.restored([part]) for part in strongest] for patcher in patchers(scorer, pairs, "patching")
    ]
    exact_effects = dict(zip(strongest, np.transpose(restored), strict=True))
    lines = [
        (
            layer,
            None if head == mlp else head,
            *ratio(exact_effects.get((layer, head), estimates[layer, head]), gaps, groups),
            "exact" if (layer, head) in exact_effects else "attribution",
            "mlp" if head == mlp else "head",
            estimates[layer, head].mean() / gap.value,
        )
        for layer, head in parts
    ]
    return gap, pd.DataFrame(lines, columns=EFFECT_COLUMNS).astype({"head": "Int64"})


def check_top_heads(
    scorer: LocalScorer, pairs: Sequence[Aligned], top: list[Part], seed: int
) -> dict[str, Any]:
    """Return how much of the gap the top heads restore, and how much random heads do.

    Each pair draws its own random heads, so that the intervals include the luck of the draw.
    """
    layers, heads = head_grid(scorer.engine.model.network)
    others = [(layer, head) for layer in range(layers) for head in range(heads) if (layer, head) not in top]
    draw, groups = random.Random(seed), [pair.group for pair in pairs]
    by_pair = []
    for patcher in patchers(scorer, pairs, "checking"):
        by_draw = [patcher.restored(draw.sample(others, len(top))) for _ in range(RANDOM_DRAWS)]
        by_pair.append((patcher.gap, patcher.restored(top), np.mean(by_draw)))
    gaps, by_top, by_chance = np.array(by_pair).T
    return {
        "top_heads": " ".join(f"{layer}.{head}" for layer, head in top),
        "k": len(top),
        "checking_pairs": len(pairs),
        **ratio(by_top, gaps, groups).named("restored"),
        **ratio(by_chance, gaps, groups).named("random"),
        **ratio(by_top - by_chance, gaps, groups).named("difference"),
    }


def patch_pairs(
    out: Output,
    model: Input,
    items: Input,
    pairs: list[Input],
    count: int,
    exact: int,
    top: int,
    precision: Precision,
    seed: int,
) -> None:
    """Find every head's and MLP's effect on up to --count pairs of the rows in --items."""
    measured, resolved = read_items(items), read_resolved(model, items)
    require_questions(measured)
    refuse_trained(resolved, measured)
    scorer = local_scorer(load(resolved, precision))
    layers, heads = head_grid(scorer.engine.model.network)
    all_pairs = [pair for path in pairs for pair in read_pairs(path)]
    aligned, left_out = align_all(scorer.encoder, all_pairs, measured)
    choosing, checking = halves(aligned, count, seed)
    if (usable := len({pair.group for pair in [*choosing, *checking]})) < FEWEST_GROUPS:
        reasons = f". Left out: {with_reasons(left_out)}" if left_out else ""
        raise NotApplicable(f"patching needs {FEWEST_GROUPS} independent pairs, and has {usable}{reasons}")
    gap, effects = find_effects(scorer, choosing, exact)
    summary: dict[str, Any] = {"pairs": len(choosing), "left_out": left_out.total(), **gap.named("gap")}
    confirmed = effects.query("method == 'exact' and part == 'head' and effect > 0")
    best = confirmed.sort_values("effect", ascending=False).head(min(top, layers * heads // 2))
    if len(best):
        top_heads = [(int(line.layer), int(line.head)) for line in best.itertuples()]
        summary |= check_top_heads(scorer, checking, top_heads, seed)
    write_provenance(
        out,
        model=scorer.provenance,
        settings={"pairs": count, "exact": exact, "top": top, "seed": seed},
        items=str(items),
        left_out=dict(left_out),
        summary={key: None if pd.isna(value) else value for key, value in summary.items()},
    )
    write_csv(out, effects)
