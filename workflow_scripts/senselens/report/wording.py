"""Names and comparisons, as the report and its figures put them into words."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from senselens.files.paths import FINE_TUNED_NAME
from senselens.report.cells import Number, PValue
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS
from senselens.statistics.outcomes import BITS, CENTRED
from senselens.statistics.verdicts import BETTER, SAME, SIGNIFICANCE_LEVEL, UNCLEAR, WORSE

VERDICTS = {BETTER: "better", WORSE: "worse", SAME: "the same", UNCLEAR: "may be noise"}


def difference(line: Any) -> Number:
    """Of a line in a table of comparisons. Accuracy is in points. A tiny one gets more digits."""
    digits, scale = (3, 1) if line.metric == BITS else (1, 100)
    while digits < 6 and 0 < scale * max(abs(line.low), abs(line.high)) < 5 * 10**-digits:
        digits += 1
    return Number(line.difference, line.low, line.high, digits, scale, sign="+")


def with_these_shots(line: Any) -> str:
    """Where one set of shots serves all items, a verdict leaves out the luck of their draw."""
    return " with these shots" if getattr(line, "shot_draw", None) == "fixed" else ""


def verdict_text(line: Any) -> str:
    if line.verdict == UNCLEAR and line.p_holm < SIGNIFICANCE_LEVEL:
        return "may be within the margin"
    return VERDICTS[line.verdict] + with_these_shots(line)


def comparison_cells(line: Any) -> dict[str, Any]:
    return {"Change": difference(line), "p": PValue(line.p_holm), "Verdict": VERDICTS.get(line.verdict, "")}


def in_words(line: Any) -> str:
    """For example, "Bits per byte fell by 0.056 [0.041, 0.071], so it is better (p < 0.001)."."""
    measure, unit = ("Bits per byte", "") if line.metric == BITS else ("Accuracy", " points")
    measure = "The centred score" if line.metric == CENTRED else measure
    measure += with_these_shots(line)
    size, p = replace(difference(line), unit=unit), str(PValue(line.p_holm))
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    margin = f"the margin of {line.margin * size.scale:g}"
    if line.verdict == SAME:
        return f"{measure} is the same: the change of {size} is within {margin}."
    if line.verdict == UNCLEAR and line.p_holm < SIGNIFICANCE_LEVEL:
        return f"{measure} changed by {size}, which is not noise ({p}), but may be within {margin}."
    if line.verdict == UNCLEAR:
        return f"{measure} changed by {size}, which may be noise ({p})."
    if line.difference < 0:
        size = replace(size, value=-size.value, low=-size.high, high=-size.low)
    moved = "fell" if line.difference < 0 else "rose"
    return f"{measure} {moved} by {replace(size, sign='')}, so it is {VERDICTS[line.verdict]} ({p})."


def needs(line: Any) -> str:
    """What would settle an unclear comparison, such as "about 800 items and 5 seeds"."""
    items = "" if pd.isna(line.items_needed) else counted(line.items_needed, "item")
    seeds = "" if pd.isna(line.seeds_needed) else counted(line.seeds_needed, "seed")
    return f"about {listed(filter(None, (items, seeds)))}" if items or seeds else ""


def what_would_settle(line: Any) -> str:
    if line.verdict != UNCLEAR:
        return ""
    if needs(line):
        return f"If the change stays as it is, {needs(line)} would settle it."
    if line.noise == CHECKPOINTS:
        return "More items would not settle it, because the checkpoints vary too much. Compare several seeds."
    return "It is too small for any usual number of items or seeds to settle."


def allowed_for(noise: str, to_ask: str = "list several seeds under `runs`") -> str:
    """What a verdict holds for. `to_ask` says how to get a verdict on the training."""
    return {
        ITEMS: f"This is about these weights only. To ask about the training, {to_ask}.",
        CHECKPOINTS: "This allows for the noise between checkpoints, and not for another seed.",
        SEEDS: "This allows for the seeds and the items.",
    }[noise]


def steps_text(steps: str) -> str:
    if steps.startswith("epoch"):
        return re.sub(r"epoch(?=\d)", "epoch ", steps)
    return f"steps {steps}" if " to " in steps else f"step {steps}"


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    found = list(names)
    if len(found) > most:
        found = [*found[: most - 1], f"{len(found) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def model_label(task: str, model: str, shots: int = 0) -> str:
    """A model's name for readers. Give no `task` where the model is shown by itself.

    `gpt2+piqa+auto` is "gpt2 + auto" on PIQA, which is one name across tasks. Elsewhere it is
    "gpt2 + auto on piqa".
    """
    name = model.replace(f"+{task}+", " + ", 1)
    if name == model and (parts := FINE_TUNED_NAME.fullmatch(model)):
        name = f"{model_label(parts[2], model)} on {parts[2]}"
    return name + (f", {shots}-shot" if shots else "")


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    lines = table.itertuples()
    return table.assign(label=[model_label(x.task, x.model, getattr(x, "shots", 0)) for x in lines])


def shortened(text: str, most: int = 1200) -> str:
    if len(text) <= most + 50:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters not shown …] {text[-most // 2 :]}"
