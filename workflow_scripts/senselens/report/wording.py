"""Differences, steps and lists, as the report and its figures put them into words."""

from collections.abc import Iterable
from dataclasses import replace

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number, PValue, estimate_cell, plain
from senselens.results.subjects import Subject
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Estimate
from senselens.statistics.metrics import BITS, CENTRED
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE, Difference
from senselens.verdicts.lineup import StepRange

VERDICTS = {BETTER: "better", WORSE: "worse", SAME: "the same", UNCLEAR: "may be noise"}
BORROWED_SEEDS = (
    "This allows for the items, and for seeds that vary as much as in the entries with several runs."
)


def difference_cell(change: Difference) -> Number:
    """Return the difference with its interval. Accuracy is in points. A tiny difference gets more digits."""
    digits, scale = (3, 1) if change.is_in_units else (1, 100)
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


def unsigned(size: Number) -> Number:
    """Return a difference and its interval as a size, without their sign."""
    if size.value < 0:
        size = replace(size, value=-size.value, low=-size.high, high=-size.low)
    return replace(size, sign="")


def unit_of(metric: str, in_units: bool) -> str:
    """Return what follows a size, after a space. A judge's score changes by "0.4 in judge", for example."""
    return " points" if not in_units else " bits per byte" if metric == BITS else f" in {metric}"


def size_text(size: float, metric: str, in_units: bool) -> str:
    """Return, for example, "0.056 bits per byte" or "5.6 points"."""
    return f"{plain(abs(size), 3) if in_units else Number(abs(size))}{unit_of(metric, in_units)}"


def difference_size(change: Difference) -> str:
    """Return, for example, "0.056 bits per byte [0.041, 0.071]"."""
    return str(replace(unsigned(difference_cell(change)), unit=unit_of(change.metric, change.is_in_units)))


def measure_name(metric: str, in_units: bool) -> str:
    usual = f"the metric {metric}" if in_units else "accuracy"
    return {BITS: "bits per byte", CENTRED: "the centred score"}.get(metric, usual)


def movement(difference: Estimate, metric: str, in_units: bool) -> str:
    """Return, for example, "accuracy fell by 30.0 points [27.1, 32.9]"."""
    size = replace(estimate_cell(difference, in_units), unit="" if in_units else " points")
    return (
        f"{measure_name(metric, in_units)} {'fell' if difference.value < 0 else 'rose'} by {unsigned(size)}"
    )


def where_text(scopes: Iterable[Scope]) -> str:
    """Return, for example, "piqa and boolq", or "the domains code and math of held-out"."""
    names = []
    for task, on_task in group_by(scopes, lambda scope: scope.task).items():
        categories = list(dict.fromkeys(filter(None, (scope.category for scope in on_task))))
        one, several = ("domain", "domains") if on_task[0].is_text else ("category", "categories")
        if any(not scope.category for scope in on_task):
            names.append("the average" if on_task[0].kind == "average" else task)
        else:
            names.append(f"the {several if categories[1:] else one} {listed(categories)} of {task}")
    return listed(names)


def in_words(change: Difference, scope: Scope | None = None) -> str:
    """Return a sentence such as: Bits per byte fell by 0.056 [0.041, 0.071], so it is better (p < 0.001)."""
    measure = capitalised(measure_name(change.metric, change.is_in_units)) + with_these_shots(scope)
    unit = "" if change.is_in_units else " points"
    size, p = replace(difference_cell(change), unit=unit), str(PValue(change.p_holm))
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    margin = f"the margin of {change.margin * size.scale:g}"
    if change.verdict == SAME:
        return f"{measure} is the same: the change of {size} is within {margin}."
    if change.verdict == UNCLEAR and change.p_holm < SIGNIFICANCE_LEVEL:
        return f"{measure} changed by {size}, which is not noise ({p}), but may be within {margin}."
    if change.verdict == UNCLEAR:
        return f"{measure} changed by {size}, which may be noise ({p})."
    moved = "fell" if change.difference < 0 else "rose"
    return f"{measure} {moved} by {unsigned(size)}, so it is {VERDICTS[change.verdict]} ({p})."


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
        return "Neighbouring checkpoints differ about as much, so only several seeds would settle it."
    return "It is too small for any usual number of items or seeds to settle."


def allowed_for(noise: str, to_ask: str = "list several seeds under `runs`") -> str:
    """Return a sentence on what a verdict holds for. `to_ask` says how to get a verdict on the training."""
    return {
        ITEMS: f"This is about these weights only. To ask about the training, {to_ask}.",
        CHECKPOINTS: "This allows for the noise between checkpoints, and not for another seed.",
        SEEDS: "This allows for the seeds and the items.",
    }[noise]


def step_text(subject: Subject) -> str:
    """Return, for example, "step 28,500", "epoch 2" or "checkpoint final"."""
    if not (checkpoint := subject.checkpoint):
        return subject.name
    return (
        f"{checkpoint.run.unit} {checkpoint.step:,}"
        if checkpoint.is_numbered
        else f"checkpoint {checkpoint.label}"
    )


def steps_text(steps: StepRange) -> str:
    """Return, for example, "step 700", "steps 700 to final" or "epoch 2 to epoch 3"."""
    if len(steps.ends) == 1:
        return f"{steps.last.run.unit if steps.last.is_numbered else 'checkpoint'} {steps.last.label}"
    if steps.first.run.unit == "epoch":
        return " to ".join(f"epoch {end.label}" if end.is_numbered else end.label for end in steps.ends)
    return f"steps {steps.first.label} to {steps.last.label}"


def column_title(scope: Scope) -> str:
    """Return "Accuracy", "Bits per byte", or for example "Metric judge"."""
    return f"Metric {scope.own_metric}" if scope.own_metric else capitalised(scope.measure)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    """Return, for example, "a, b and c", or "a, b, c and 5 more" if there are more than `most`."""
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 1], f"{len(shown) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
