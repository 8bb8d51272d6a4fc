"""Differences, steps and lists, as the report and its figures put them into words."""

from collections.abc import Iterable
from dataclasses import replace

from senselens.report.cells import Cell, Number, PValue
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS
from senselens.statistics.outcomes import CENTRED
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE, Difference
from senselens.verdicts.lineup import StepRange

VERDICTS = {BETTER: "better", WORSE: "worse", SAME: "the same", UNCLEAR: "may be noise"}


def difference_cell(change: Difference) -> Number:
    """Return the difference with its interval. Accuracy is in points. A tiny difference gets more digits."""
    digits, scale = (3, 1) if change.is_in_bits else (1, 100)
    while digits < 6 and 0 < scale * max(abs(change.low), abs(change.high)) < 5 * 10**-digits:
        digits += 1
    return Number(change.difference, change.low, change.high, digits, scale, sign="+")


def with_these_shots(scope: Scope | None) -> str:
    """Return these words if one set of shots serves all items, as a verdict then leaves out their luck."""
    return " with these shots" if scope and scope.shot_draw == "fixed" else ""


def verdict_text(change: Difference, scope: Scope) -> str:
    if change.verdict == UNCLEAR and change.p_holm < SIGNIFICANCE_LEVEL:
        return "may be within the margin"
    return VERDICTS[change.verdict] + with_these_shots(scope)


def comparison_cells(change: Difference) -> dict[str, Cell]:
    return {
        "Change": difference_cell(change),
        "p": PValue(change.p_holm),
        "Verdict": VERDICTS[change.verdict],
    }


def in_words(change: Difference, scope: Scope | None = None) -> str:
    """Return a sentence such as: Bits per byte fell by 0.056 [0.041, 0.071], so it is better (p < 0.001)."""
    measure, unit = ("Bits per byte", "") if change.is_in_bits else ("Accuracy", " points")
    measure = "The centred score" if change.metric == CENTRED else measure
    measure += with_these_shots(scope)
    size, p = replace(difference_cell(change), unit=unit), str(PValue(change.p_holm))
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    margin = f"the margin of {change.margin * size.scale:g}"
    if change.verdict == SAME:
        return f"{measure} is the same: the change of {size} is within {margin}."
    if change.verdict == UNCLEAR and change.p_holm < SIGNIFICANCE_LEVEL:
        return f"{measure} changed by {size}, which is not noise ({p}), but may be within {margin}."
    if change.verdict == UNCLEAR:
        return f"{measure} changed by {size}, which may be noise ({p})."
    if change.difference < 0:
        size = replace(size, value=-size.value, low=-size.high, high=-size.low)
    moved = "fell" if change.difference < 0 else "rose"
    return f"{measure} {moved} by {replace(size, sign='')}, so it is {VERDICTS[change.verdict]} ({p})."


def sample_needed(change: Difference) -> str:
    """Return what would settle an unclear verdict, such as "about 800 items and 5 seeds", or nothing."""
    needed = {"item": change.items_needed, "seed": change.seeds_needed}
    sizes = [counted(count, noun) for noun, count in needed.items() if count]
    return f"about {listed(sizes)}" if sizes else ""


def what_would_settle(change: Difference) -> str:
    if change.verdict != UNCLEAR:
        return ""
    if needed := sample_needed(change):
        return f"If the change stays as it is, {needed} would settle it."
    if change.noise == CHECKPOINTS:
        return "More items would not settle it, because the checkpoints vary too much. Compare several seeds."
    return "It is too small for any usual number of items or seeds to settle."


def allowed_for(noise: str, to_ask: str = "list several seeds under `runs`") -> str:
    """Return a sentence on what a verdict holds for. `to_ask` says how to get a verdict on the training."""
    return {
        ITEMS: f"This is about these weights only. To ask about the training, {to_ask}.",
        CHECKPOINTS: "This allows for the noise between checkpoints, and not for another seed.",
        SEEDS: "This allows for the seeds and the items.",
    }[noise]


def steps_text(steps: StepRange) -> str:
    """Return, for example, "step 700", "steps 700 to final" or "epoch 2 to epoch 3"."""
    if len(steps.ends) == 1:
        return f"{steps.last.run.unit if steps.last.is_numbered else 'checkpoint'} {steps.last.label}"
    if steps.first.run.unit == "epoch":
        return " to ".join(f"epoch {end.label}" if end.is_numbered else end.label for end in steps.ends)
    return f"steps {steps.first.label} to {steps.last.label}"


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    """Return, for example, "a, b and c", or "a, b, c and 5 more" if there are more than `most`."""
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 1], f"{len(shown) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(text: str, most: int = 1200) -> str:
    if len(text) <= most + 50:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters not shown …] {text[-most // 2 :]}"
