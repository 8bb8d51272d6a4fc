"""The findings on pairs of models, on runs and on noisy tasks, with what matters most at the top."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.summing_up import (
    MEASURES,
    change_sentences,
    group_by_part,
    has_verdict,
    on_part,
    on_tasks,
    overall_lines,
)
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding, questions_address
from senselens.report.wording import allowed_for, listed, steps_text, with_these_shots
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS, SEEDS
from senselens.statistics.outcomes import BITS
from senselens.verdicts.changes import Change
from senselens.verdicts.comparing import Side
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.signal import Signal
from senselens.verdicts.study import Verdicts
from senselens.verdicts.trends import Trend

Ranked = tuple[float, Finding]  # the lowest number goes first. A loss has its negative size.
WORSE_TREND, BETTER_SEEDS, OTHER_SEEDS, TREND, BETTER_WEIGHTS, OTHER_WEIGHTS, SHORT_RUN, NOISY_TASKS = range(
    8
)
COIN_TOSS = 2  # a task whose signal is less than this many times its noise


def link_to_broken_answers(lines: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """Yield a link to the questions on which a model lost the most. A mean over seeds has no answers."""
    losses = [
        line
        for line in on_tasks(lines)
        if line.difference.verdict == WORSE
        and not line.difference.is_in_bits
        and line.difference.noise != SEEDS
    ]
    if worst := min(losses, key=lambda line: line.difference.difference, default=None):
        task, shots = worst.scope.task, worst.scope.shots or 0
        model, other = worst.subject.label(task, shots), worst.reference.label(task, shots)
        yield (
            f"See the broken answers on {task}.",
            questions_address(task=task, model=model, other=other, show="broken"),
        )


def side_name(side: Side, task: str, shots: int) -> str:
    """Return a side's label. A mean over seeds also says which steps count in it."""
    steps = f" (at {steps_text(side.steps)})" if side.steps and not side.subject.checkpoint else ""
    return side.subject.label(task, shots) + steps


def on_pair(lines: Sequence[Change]) -> Finding:
    """Return the finding on one pair, from its lines on one part of the study."""
    pair = lines[0]
    task, *other_tasks = dict.fromkeys(line.scope.task for line in on_tasks(lines) or lines[:1])
    names = [side_name(side, task, pair.scope.study_shots) for side in (pair.first, pair.second)]
    advice = {"to_ask": f"score at least {FEWEST_CHECKPOINTS} checkpoints"} if pair.is_within_run else {}
    sentences = [*change_sentences(lines), allowed_for(pair.difference.noise, **advice)]
    if pair.differs_in_precision:
        sentences.append(f"It sets {pair.first.precision} against {pair.second.precision}.")
    return Finding(
        " against ".join(names) + (on_part(lines) if other_tasks else f" on {task}"),
        " ".join(filter(None, sentences)),
        tuple(link_to_broken_answers(lines)),
    )


def largest_loss(lines: Sequence[Change]) -> float:
    """Return the size of the largest change that is worse, in points of accuracy or hundredths of a bit."""
    return 100 * max(abs(line.difference.difference) for line in lines if line.difference.verdict == WORSE)


def on_drops(drops: Sequence[list[Change]]) -> Ranked:
    """Return the finding on the largest of the drops within one run. It names the other ones."""
    largest = max(drops, key=largest_loss)
    finding = on_pair(largest)
    if others := listed(lines[0].subject.name for lines in drops if lines is not largest):
        finding = finding._replace(text=f"{finding.text} It also got worse at {others}.")
    return -largest_loss(largest), finding


def is_drop_in_run(lines: Sequence[Change]) -> bool:
    """Return whether a run got worse here.

    In one seed of a group, it counts only if it is beyond the wobble.
    """
    pair = lines[0]
    counts = pair.difference.noise == CHECKPOINTS or not pair.subject.seed_group
    return pair.is_within_run and counts and has_verdict(lines, WORSE)


def rank_of_latest(lines: Sequence[Change]) -> float | None:
    """Return the place of the finding on where an entry stands now, or None if it is not worth one."""
    noise = lines[0].difference.noise
    if has_verdict(lines, WORSE):
        return -largest_loss(lines)
    if lines[0].is_within_run and noise == CHECKPOINTS:  # of a long run, the trend says more
        return None
    if has_verdict(lines, BETTER):
        return BETTER_SEEDS if noise == SEEDS else BETTER_WEIGHTS
    if max(line.difference.n for line in lines) < FEWEST_FOR_A_FINDING:
        return None
    return OTHER_SEEDS if noise == SEEDS else OTHER_WEIGHTS


def is_telling(change: Change) -> bool:
    """Return whether a change can give a finding.

    Fine-tuning has findings of its own, and an untrained model has none. Nor is it a loss that a run began
    lower than a later checkpoint.
    """
    subject, reference = change.subject, change.reference
    looks_forward = change.is_within_run and subject.position < reference.position
    return not (subject.fine_tune or subject.is_untrained or reference.is_untrained or looks_forward)


def on_changes(changes: Sequence[Change]) -> Iterator[Ranked]:
    """Yield a finding on where each entry stands now, and one on the drops of each run."""
    drops: list[list[Change]] = []
    for lines in group_by_part(filter(is_telling, changes), lambda line: (line.subject, line.reference)):
        if is_drop_in_run(lines):
            drops.append(lines)
        elif lines[0].is_latest and (rank := rank_of_latest(lines)) is not None:
            yield rank, on_pair(lines)
    by_run = group_by(drops, lambda x: (x[0].subject.run, x[0].scope.part, x[0].scope.study_shots))
    yield from map(on_drops, by_run.values())


def best_sentence(main: Sequence[Trend]) -> str:
    """Return which checkpoint is the best.

    It goes by bits per byte if it can, as that is the finer measure.
    """
    trend = max(main, key=lambda trend: trend.difference.is_in_bits)
    start = f"By {MEASURES[trend.difference.is_in_bits]}, the best checkpoint is"
    if trend.last_against_best is None:
        return f"{start} the last."
    last = {WORSE: "is worse", SAME: "is as good"}.get(trend.last_against_best, "cannot be told from it")
    return f"{start} {trend.best.name}, and the last one {last}."


def trend_in_words(main: Sequence[Trend]) -> str:
    """Return, for example, "still improves, by accuracy".

    `main` has the `overall_lines` of a run's trends.
    """
    leading, verdicts = main[0].difference, {trend.difference.verdict for trend in main}
    states = {BETTER: "still improves", WORSE: "is getting worse"}
    if verdicts == {SAME}:
        return "has stopped improving"
    if leading.verdict not in states:
        return "is not shown to improve any more"
    return states[leading.verdict] + (f", by {MEASURES[leading.is_in_bits]}" if len(verdicts) > 1 else "")


def on_trends(trends: Sequence[Trend]) -> Iterator[Ranked]:
    """Yield whether each run still improves.

    A group's seeds and a fine-tune's steps are left to the table.
    """
    of_runs = (trend for trend in trends if not (trend.last.seed_group or trend.last.fine_tune))
    for lines in group_by_part(of_runs, lambda trend: trend.last.run):
        if not (main := overall_lines(lines)):
            continue
        trend, leading = main[0], main[0].difference
        if leading.verdict == UNCLEAR and leading.n < FEWEST_FOR_A_FINDING:
            continue
        run = trend.last.whole_run.label(shots=trend.scope.study_shots) + on_part(lines)
        if leading.noise == ITEMS or not (trend.steps and trend.earlier_steps):
            too_short = f"It takes {FEWEST_CHECKPOINTS} checkpoints to tell whether the run still improves."
            yield SHORT_RUN, Finding(run, f"{best_sentence(main)} {too_short}")
            continue
        sentences = [
            f"It {trend_in_words(main)}.",
            f"This compares {steps_text(trend.steps)} with {steps_text(trend.earlier_steps)}.",
            *change_sentences(lines),
            best_sentence(main),
            allowed_for(CHECKPOINTS),
        ]
        yield (
            WORSE_TREND if leading.verdict == WORSE else TREND,
            Finding(run, " ".join(filter(None, sentences))),
        )


def on_signals(signals: Sequence[Signal]) -> Iterator[Ranked]:
    """Yield the noisy tasks, if some task does tell the runs apart. If none does, the runs may be alike."""
    noisy = [
        x.scope.task for x in signals if not x.scope.is_mean and x.metric != BITS and x.ratio < COIN_TOSS
    ]
    if noisy and any(signal.ratio >= COIN_TOSS for signal in signals):
        tasks = listed(dict.fromkeys(noisy), 8)
        text = f"On {tasks}, accuracy hardly tells these runs apart. See tables/signal.csv."
        yield NOISY_TASKS, Finding("Noisy tasks", text)


def on_comparisons(verdicts: Verdicts) -> list[Finding]:
    """Return the findings on all comparisons. Losses come first, with the largest at the top."""
    ranked = [*on_changes(verdicts.changes), *on_trends(verdicts.trends), *on_signals(verdicts.signals)]
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]


def gate_sentences(verdicts: Verdicts) -> list[str]:
    """Return a sentence for each pair on which `--fail-if-worse` fails."""
    by_pair = group_by(verdicts.now_worse, lambda x: (x.subject, x.reference, x.scope.study_shots))
    return [
        f"{subject.label(shots=shots)} is worse than {reference.label()}{with_these_shots(lines[0].scope)}."
        for (subject, reference, shots), lines in by_pair.items()
    ]
