"""What fine-tuning gained over the base model, and how much of that is due to training."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from senselens.scoring.graders import Graded
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.noise import over_seeds
from senselens.statistics.outcomes import mean_of, weighted_sum
from senselens.statistics.verdicts import Margins, judged

CHANGE = ["difference", "low", "high", "p"]
GAIN = "gain_"  # starts the columns on what training added


def against(tuned: Sequence[Graded], others: Sequence[Graded]) -> dict[str, Any]:
    """Each seed of a fine-tune against its own control, over the seeds and the items together."""
    if not tuned[0].measures:  # the evaluation items have no answers
        return {}
    ours, theirs = ([[x.outcomes] for x in side] for side in (tuned, others))
    _, noises = over_seeds([weighted_sum(pair, [1, -1]) for pair in zip(ours, theirs, strict=True)])
    return compare(mean_of(ours), mean_of(theirs), noises)._asdict()


def on_items_of(tuned: Graded, others: Sequence[Graded]) -> float:
    return float(np.mean([x.outcomes.on(tuned.answers.index).mean for x in others]))


def against_base(tuned: Sequence[Graded], base: Graded) -> dict[str, Any]:
    """Both on the items that the fine-tuned model was measured on. `metric` is that of the base."""
    if not (line := against(tuned, [base] * len(tuned))):
        return {}
    outcomes, noises = over_seeds([[x.outcomes] for x in tuned])
    line |= estimate(*outcomes, noises=noises).named("value")
    return line | {"metric": base.metric, "base_value": on_items_of(tuned[0], [base])}


def training_gain(tuned: Sequence[Graded], base: Graded, frozen: Sequence[Graded | None]) -> dict[str, Any]:
    """Against the frozen model with its scores weighed anew, or against the base if that does better."""
    controls, bases = [x or base for x in frozen], [base] * len(tuned)
    if not base.measures:
        return {}
    best = max(bases, controls, key=partial(on_items_of, tuned[0]))
    return against(tuned, best) | {"frozen": on_items_of(tuned[0], controls) if all(frozen) else np.nan}


def with_gains(lines: Sequence[dict[str, Any]], columns: list[str], margins: Margins) -> pd.DataFrame:
    """Each line has its `training_gain` under `gain`. Holm's correction runs over a task's lines."""
    gains = judged(({"task": x["task"], **x["gain"]} for x in lines), ["frozen"], ["task"], margins)
    kept = gains[[*CHANGE, "p_holm", "verdict", "items_needed", "seeds_needed"]].add_prefix(GAIN)
    table = judged(lines, columns, ["task"], margins).drop(columns="gain", errors="ignore")
    return table.join(gains["frozen"]).join(kept)
