"""The findings on pairs of models and on noisy tasks."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.asking import on_unlike_pairs, pair_of, unlike_sentence
from senselens.report.findings.breaks import broken_answers_link
from senselens.report.findings.order import Order, Ranked
from senselens.report.findings.summing_up import (
    by_measure,
    evidence_of,
    group_by_part,
    has_verdict,
    hidden_by_the_whole,
    is_decided,
    leading_categories,
    on_part,
    on_tasks,
    overall_lines,
    places_text,
)
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import (
    BORROWED_SEEDS,
    CAVEATS,
    SHORT_RUN,
    counted,
    counting_steps_text,
    listed,
    sentences_text,
    steps_text,
    where_text,
)
from senselens.results.subjects import Run
from senselens.statistics.noise import CHECKPOINTS, ITEMS, SEEDS
from senselens.verdicts.changes import Change
from senselens.verdicts.comparing import LAST_PART
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE
from senselens.verdicts.progress import need_tokens
from senselens.verdicts.signal import Signal
from senselens.verdicts.study import Verdicts

COIN_TOSS = 2  # a task whose signal is less than this many times its noise
# By the noise that a verdict allows for: the place of a gain, and that of a pair without a verdict.
ORDERS = {
    SEEDS: (Order.BETTER_SEEDS, Order.OTHER_SEEDS),
    CHECKPOINTS: (Order.BETTER_RUN, Order.OTHER_RUN),
    ITEMS: (Order.BETTER_WEIGHTS, Order.OTHER_WEIGHTS),
}


def link_to_broken_answers(lines: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """Yield a link to the questions on which a model lost the most. A mean over seeds has no answers."""
    losses = [
        line
        for line in on_tasks(lines)
        if line.difference.verdict == WORSE
        and not line.difference.is_in_units
        and not (line.subject.is_seed_mean or line.reference.is_seed_mean)
    ]
    if worst := min(losses, key=lambda line: line.difference.difference, default=None):
        yield broken_answers_link(worst.subject, worst.reference, worst.scope, worst.second.shots)


def counting_steps_sentences(pair: Change) -> Iterator[str]:
    """Yield which checkpoints count for a mean over seeds, as its name does not tell."""
    means = (side for side in (pair.first, pair.second) if side.steps and not side.subject.checkpoint)
    by_steps = group_by(means, lambda side: counting_steps_text(side.steps) if side.steps else "")
    for steps, (side, *others) in by_steps.items():
        sides = "Both are" if others else f"{side.subject.label()} is"
        yield f"{sides} taken {'as the' if side.steps and side.steps.ends[1:] else 'at'} {steps}."


def last_position(line: Change) -> float:
    """Return how far into their training the two sides of a line are taken, or 0 if they have no steps."""
    return min((side.steps.last.position for side in (line.first, line.second) if side.steps), default=0)


def is_outdated(line: Change, end: float) -> bool:
    """Return whether a line is from too early in the training to tell where a pair stands at `end`.

    A loss on a task or a category is told even so, because it fails the gate.
    """
    is_loss = line.difference.verdict == WORSE and not line.scope.is_mean
    return last_position(line) < LAST_PART * end and not is_loss


def other_steps_sentences(lines: Sequence[Change]) -> Iterator[str]:
    """Yield the tasks on which other checkpoints count than on the first line."""
    by_steps = group_by(lines, lambda line: steps_text(line.first.steps) if line.first.steps else "")
    for steps, alike in list(by_steps.items())[1:]:
        if steps:
            yield f"On {where_text(line.scope for line in alike)}, it goes by {steps}."


def decision_on(lines: Sequence[Change], categories: Sequence[Change]) -> str:
    """Return, for example, "new is better than old, but worse on boolq"."""
    task, *other_tasks = dict.fromkeys(line.scope.task for line in on_tasks(lines) or lines[:1])
    pair, summaries = lines[0], overall_lines(lines)
    first, second = (side.label(task, pair.scope.study_shots) for side in (pair.subject, pair.reference))
    hidden = {
        verdict: places_text(alike, lines)
        for verdict, alike in hidden_by_the_whole(lines, categories).items()
    }
    verdict = summaries[0].difference.verdict if summaries else UNCLEAR
    if hidden and verdict not in (BETTER, WORSE):
        (verdict, places), *opposite = hidden.items()
        but = "".join(f", but {' '.join(words)}" for words in opposite)
        return f"{first} is {verdict} than {second} {places}{but}"
    where = on_part(lines) if other_tasks else f" on {task}"
    if verdict == UNCLEAR:
        return f"No difference is shown between {first} and {second}{where}"
    where = where if summaries[0].scope.is_mean else f" on {summaries[0].scope.task}"
    where += by_measure([line for line in summaries if line.difference.verdict == verdict], summaries)
    if verdict == SAME:
        return f"{first} is as good as {second}{where}"
    if standing_out := [line.scope for line in leading_categories(summaries[:1], categories)]:
        where += f", especially on {where_text(standing_out).removesuffix(f' of {standing_out[0].task}')}"
    exceptions = [" ".join(words) for words in hidden.items()] + [
        f"{line.difference.verdict} by {line.scope.measure}"
        for line in filter(is_decided, summaries)
        if line.difference.verdict != verdict
    ]
    return f"{first} is {verdict} than {second}{where}" + "".join(f", but {words}" for words in exceptions)


def circumstances(pair: Change) -> Iterator[str]:
    """Yield what a reader must know of how the two sides were matched."""
    yield from counting_steps_sentences(pair)
    ends = [side.steps.last for side in (pair.first, pair.second) if side.steps]
    if len(ends) == 2 and need_tokens(ends) and all(end.tokens for end in ends):
        yield f"They were trained on {listed(dict.fromkeys(f'{end.tokens:,}' for end in ends))} tokens."
    if pair.is_behind:
        yield f"{pair.subject.whole_run.label()} is not known to be finished, so it may catch up."
    if pair.differs_in_precision:
        yield f"The first ran in {pair.first.precision}, and the second in {pair.second.precision}."


def caveat_on(pair: Change) -> str:
    """Return what the verdict on a pair holds for."""
    if pair.difference.noise == SEEDS and not (pair.subject.is_seed_mean or pair.reference.is_seed_mean):
        return BORROWED_SEEDS
    return (
        SHORT_RUN if pair.is_within_run and pair.difference.noise == ITEMS else CAVEATS[pair.difference.noise]
    )


def on_pair(lines: Sequence[Change], categories: Sequence[Change], outdated: Sequence[Change]) -> Finding:
    """Return the finding on one pair, from its lines on one part of the study. `outdated` are only named."""
    lines = sorted(lines, key=last_position, reverse=True)
    evidence = evidence_of(lines, categories)
    text = [unlike_sentence(lines), evidence.text, *circumstances(lines[0])]
    text += other_steps_sentences([*lines, *filter(is_decided, categories)])
    if left_out := [line.scope for line in on_tasks(outdated)]:
        text.append(f"This leaves out {where_text(left_out)}, whose figures end early.")
    return Finding(
        decision_on(lines, categories),
        sentences_text(*text),
        tuple(link_to_broken_answers(lines)),
        evidence.details,
        caveat_on(lines[0]),
    )


def place_among_equals(lines: Sequence[Change], categories: Sequence[Change]) -> float:
    """Return a finding's place among those of its order: the largest loss first, or else the largest gain."""
    losses = [line for line in (*lines, *categories) if line.difference.verdict == WORSE]
    gains = [line for line in overall_lines(lines) if line.difference.verdict == BETTER][:1]
    return -100 * max((abs(line.difference.difference) for line in losses or gains), default=0)


def order_of(lines: Sequence[Change], categories: Sequence[Change]) -> Order | None:
    """Return the place of the finding on where an entry stands now, or None if it is not worth one."""
    pair, every_line = lines[0], [*lines, *categories]
    if pair.is_within_run:  # the finding on the run tells of its drops, and of a long run's trend
        if pair.difference.noise == CHECKPOINTS or has_verdict(overall_lines(lines), WORSE):
            return None
    elif has_verdict(every_line, WORSE):
        return Order.OTHER_WEIGHTS if pair.is_behind else Order.LOSS
    if has_verdict(every_line, BETTER):
        return ORDERS[pair.difference.noise][0]
    has_enough_items = max(line.difference.n for line in lines) >= FEWEST_FOR_A_FINDING
    return ORDERS[pair.difference.noise][1] if has_enough_items else None


def is_telling(change: Change) -> bool:
    """Return whether a change can give a finding. Fine-tuning has its own, and an untrained model none."""
    subject, reference = change.subject, change.reference
    return change.is_current and not (subject.fine_tune or subject.is_untrained or reference.is_untrained)


def entries_of(change: Change) -> tuple[Run | str, Run | str]:
    return change.subject.entry, change.reference.entry


def on_few_items(lines: Sequence[Change]) -> Iterator[Ranked]:
    """Yield one finding on all pairs that have too few items to deserve one each."""
    if lines:
        pairs = dict.fromkeys(f"{line.subject.label()} with {line.reference.label()}" for line in lines)
        most_items = counted(max(line.difference.n for line in lines), "item")
        text = f"No figure has more than {most_items}, and none shows a difference."
        yield Ranked(
            Order.FEW_ITEMS, 0, Finding(f"There are too few items to compare {listed(pairs, 3)}", text)
        )


def on_changes(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield a finding on where each entry stands now.

    An unfinished run that meets the reference at a like checkpoint gets none on how far it is behind its end.
    """
    changes = list(filter(is_telling, verdicts.changes))
    gated_entries = {entries_of(change) for change in changes if change.is_gated}
    changes = [change for change in changes if change.is_gated or entries_of(change) not in gated_entries]
    categories_by_task = group_by(
        verdicts.category_changes, lambda line: (line.subject, line.reference, line.scope.key.whole_task)
    )
    pairs_with_finding, with_few_items = set(), list[Change]()
    for lines in group_by_part(changes, lambda line: (line.subject, line.reference)):
        categories = [
            category
            for line in lines
            for category in categories_by_task.get((line.subject, line.reference, line.scope.key), ())
        ]
        end = max(map(last_position, lines))
        outdated = [line for line in (*lines, *categories) if is_outdated(line, end)]
        lines, categories = (
            [line for line in part if not is_outdated(line, end)] for part in (lines, categories)
        )
        if order := order_of(lines, categories):
            yield Ranked(order, place_among_equals(lines, categories), on_pair(lines, categories, outdated))
            pairs_with_finding.add(pair_of(lines[0]))
        elif not lines[0].is_within_run:
            with_few_items += lines
    yield from on_few_items([line for line in with_few_items if pair_of(line) not in pairs_with_finding])
    yield from on_unlike_pairs([*verdicts.changes, *verdicts.all_pairs], pairs_with_finding)


def on_signals(signals: Sequence[Signal]) -> Iterator[Ranked]:
    """Yield the tasks that are shown to be noisy, if some other is shown to tell the runs apart."""
    noisy_tasks = dict.fromkeys(
        signal.scope.task
        for signal in signals
        if not signal.scope.is_mean and not signal.scope.in_units and signal.ratio_high < COIN_TOSS
    )
    if noisy_tasks and any(signal.ratio_low >= COIN_TOSS for signal in signals):
        title = f"Accuracy on {listed(noisy_tasks, 8)} is too noisy to tell these runs apart"
        yield Ranked(
            Order.NOISY_TASKS, 0, Finding(title, "tables/signal.csv has each task's signal and noise.")
        )
