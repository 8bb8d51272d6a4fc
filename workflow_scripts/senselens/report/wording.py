"""Differences, steps and lists, as the report and its figures put them into words."""

from collections.abc import Iterable
from dataclasses import replace

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number, PValue, estimate_cell, plain
from senselens.results.subjects import Checkpoint, Subject
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Estimate
from senselens.statistics.metrics import BITS, CENTRED
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS, SEEDS
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE, Difference
from senselens.verdicts.lineup import StepRange

VERDICTS = {BETTER: "better", WORSE: "worse", SAME: "the same", UNCLEAR: "may be noise"}
# What a verdict holds for, by the noise that it allows for. Each stands once below several findings, so it
# says which of them it is about.
CAVEATS = {
    ITEMS: "A verdict on two single models holds for those weights only. To judge a way of training, compare "
    "several seeds of it.",
    CHECKPOINTS: "A verdict on a single run allows for the noise between its checkpoints. Another seed might "
    "give another result.",
    SEEDS: "A verdict on groups of seeds allows for the noise between seeds and between items.",
}
SHORT_RUN = (
    f"A verdict within a run of under {FEWEST_CHECKPOINTS} checkpoints holds for those weights only. With "
    "more, it can allow for the noise between checkpoints."
)
BORROWED_SEEDS = "A single model is taken to vary between seeds as much as this study's groups of seeds do."


def difference_cell(change: Difference) -> Number:
    """Return the difference with its interval. Accuracy is in points. A tiny difference gets more digits."""
    digits, scale = (3, 1) if change.is_in_units else (1, 100)
    while digits < 6 and 0 < scale * max(abs(change.low), abs(change.high)) < 5 * 10**-digits:
        digits += 1
    return Number(change.difference, change.low, change.high, digits, scale, sign="+")


def with_these_shots(scope: Scope | None) -> str:
    """Return these words if one set of shots serves all items, as a verdict then leaves out their luck."""
    return " with these shots" if scope and scope.shot_draw == "fixed" else ""


def verdict_text(change: Difference, scope: Scope | None = None) -> str:
    """Return a verdict for a table's cell. It says why, if the interval beside it seems to disagree."""
    if change.verdict == UNCLEAR and change.p_holm < SIGNIFICANCE_LEVEL:
        return "may be within the margin"
    if change.is_unclear_only_when_corrected:
        return f"may be noise{after_correction(change)}"
    return VERDICTS[change.verdict] + with_these_shots(scope)


def after_correction(change: Difference) -> str:
    """Return, for example, ", after correction for 5 tests". A test that stands alone gives nothing."""
    return f", after correction for {change.test_count:,} tests" if change.test_count > 1 else ""


def comparison_cells(change: Difference) -> dict[str, Cell]:
    return {"Change": difference_cell(change), "p": PValue(change.p_holm), "Verdict": verdict_text(change)}


def unsigned(size: Number) -> Number:
    """Return a difference and its interval as a size, without their sign."""
    if size.value < 0:
        size = replace(size, value=-size.value, low=-size.high, high=-size.low)
    return replace(size, sign="")


def unit_of(metric: str, in_units: bool) -> str:
    """Return what follows a size, after a space. A judge's score has " on the metric judge"."""
    return " points" if not in_units else " bits per byte" if metric == BITS else f" on the metric {metric}"


def size_text(size: float, metric: str, in_units: bool) -> str:
    """Return, for example, "0.056 bits per byte" or "5.6 points"."""
    return f"{plain(abs(size), 3) if in_units else Number(abs(size))}{unit_of(metric, in_units)}"


def difference_size(change: Difference) -> str:
    """Return, for example, "0.056 bits per byte [0.041, 0.071]"."""
    return str(replace(unsigned(difference_cell(change)), unit=unit_of(change.metric, change.is_in_units)))


def measure_name(metric: str, in_units: bool) -> str:
    """Return, for example, "accuracy", "bits per byte" or "the metric judge"."""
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
    tasks, parts = [], []  # Whole tasks come first, so that "the domain code of a and b" cannot arise.
    for task, on_task in group_by(scopes, lambda scope: scope.task).items():
        categories = list(dict.fromkeys(filter(None, (scope.category for scope in on_task))))
        singular, plural = ("domain", "domains") if on_task[0].is_text else ("category", "categories")
        if any(not scope.category for scope in on_task):
            tasks.append("the average" if on_task[0].kind == "average" else task)
        else:
            parts.append(f"the {plural if categories[1:] else singular} {listed(categories)} of {task}")
    return listed(tasks + parts)


def without_tasks(scope: Scope) -> str:
    """Return, for example, " without code", if a figure is an average that leaves out some tasks."""
    return f" without {listed(scope.left_out)}" if scope.left_out else ""


def p_text(change: Difference) -> str:
    """Return, for example, "p = 0.125" or "p < 0.001"."""
    p = str(PValue(change.p_holm))
    return f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"


def change_clause(change: Difference, scope: Scope | None = None) -> str:
    """Return, for example, "accuracy rose by 5.0 points [3.1, 6.9]".

    A change that is neither better nor worse also says why it is not.
    """
    measure = measure_name(change.metric, change.is_in_units) + with_these_shots(scope)
    size = replace(difference_cell(change), unit="" if change.is_in_units else " points")
    margin = f"the margin of {change.margin * size.scale:g}"
    if change.verdict in (BETTER, WORSE):
        return f"{measure} {'fell' if change.difference < 0 else 'rose'} by {unsigned(size)}"
    if change.verdict == SAME:
        return f"{measure} changed by {size}, which is within {margin}"
    if change.p_holm < SIGNIFICANCE_LEVEL:
        return (
            f"{measure} changed by {size}, which is not noise ({p_text(change)}), but may be within {margin}"
        )
    why = ""
    if change.is_unclear_only_when_corrected and change.test_count > 1:
        why = f"{after_correction(change)}; the interval is not corrected"
    return f"{measure} changed by {size}, which may be noise ({p_text(change)}{why})"


def in_words(change: Difference, scope: Scope | None = None) -> str:
    """Return a sentence such as: Bits per byte fell by 0.056 [0.041, 0.071], so it is better (p < 0.001)."""
    clause = capitalised(change_clause(change, scope))
    if change.verdict in (BETTER, WORSE):
        return f"{clause}, so it is {change.verdict} ({p_text(change)})."
    return f"{clause}, so it is the same." if change.verdict == SAME else f"{clause}."


def sample_needed(change: Difference, scope: Scope | None = None) -> str:
    """Return what would settle an unclear verdict, such as "about 5 seeds on each side", or nothing."""
    seeds = f"{change.seeds_needed} seeds on each side" if change.seeds_needed else ""
    if not change.items_needed:
        return f"about {seeds}" if seeds else ""
    now = f"where it now has {counted(change.n, 'item')}" if seeds else f"in place of {change.n:,}"
    if scope and scope.most_items and change.items_needed > scope.most_items:
        now = f"but the {'tasks have' if scope.is_mean else 'task has'} only {scope.most_items:,}"
    return f"about {listed(filter(None, [seeds, counted(change.items_needed, 'item')]))}, {now}"


def what_would_settle(change: Difference, scope: Scope | None = None) -> str:
    """Return a sentence on the items and seeds that an unclear verdict needs. Any other verdict gives ""."""
    if change.verdict != UNCLEAR:
        return ""
    if needed := sample_needed(change, scope):
        return f"To settle a change of this size would take {needed}."
    if change.noise == CHECKPOINTS:
        return "Neighbouring checkpoints differ about as much, so only several seeds would settle it."
    return (
        "The noise is so much larger than this change that no usual number of items or seeds would settle it."
    )


def step_text(subject: Subject) -> str:
    """Return, for example, "step 28,500", "epoch 2" or "checkpoint final"."""
    if not (checkpoint := subject.checkpoint):
        return subject.name
    return steps_text(StepRange(checkpoint, checkpoint))


def checkpoint_text(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.step:,}" if checkpoint.is_numbered else checkpoint.label


def steps_text(steps: StepRange) -> str:
    """Return, for example, "step 700", "steps 700 to final" or "epoch 2 to epoch 3"."""
    if len(steps.ends) == 1:
        return (
            f"{steps.last.run.unit if steps.last.is_numbered else 'checkpoint'} {checkpoint_text(steps.last)}"
        )
    if steps.first.run.unit == "epoch":
        return " to ".join(f"epoch {end.label}" if end.is_numbered else end.label for end in steps.ends)
    return f"steps {checkpoint_text(steps.first)} to {checkpoint_text(steps.last)}"


def counting_steps_text(steps: StepRange) -> str:
    """Return which checkpoints a figure comes from: "step 700", or "mean of steps 700 to 900"."""
    return steps_text(steps) if len(steps.ends) == 1 else f"mean of {steps_text(steps)}"


def column_title(scope: Scope) -> str:
    """Return "Accuracy", "Bits per byte", or for example "Metric judge"."""
    return f"Metric {scope.own_metric}" if scope.own_metric else capitalised(scope.measure)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentences_text(*sentences: str) -> str:
    """Return the sentences as one text. Empty ones are passed over."""
    return " ".join(filter(None, sentences))


def counted(count: int, noun: str) -> str:
    """Return, for example, "1 item" or "1,200 items"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    """Return, for example, "a, b and c", or "a, b, c and 5 more" if there are more than `most`."""
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 1], f"{len(shown) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
