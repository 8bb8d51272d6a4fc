"""The findings on pairs of models and on noisy tasks."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.asking import on_unlike_pairs, pair_of, with_how_unlike
from senselens.report.findings.breaks import broken_answers_link
from senselens.report.findings.order import Order, Ranked
from senselens.report.findings.summing_up import (
    change_sentences,
    group_by_part,
    has_verdict,
    on_part,
    on_tasks,
    overall_lines,
)
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import BORROWED_SEEDS, allowed_for, counted, listed, steps_text
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS, SEEDS
from senselens.verdicts.changes import Change
from senselens.verdicts.comparing import Side
from senselens.verdicts.judging import BETTER, WORSE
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


def side_name(side: Side, task: str, shots: int) -> str:
    """Return a side's label. A mean over seeds also says which steps count in it."""
    steps = f" (at {steps_text(side.steps)})" if side.steps and not side.subject.checkpoint else ""
    return side.subject.label(task, shots) + steps


def circumstances(pair: Change) -> Iterator[str]:
    """Yield what a reader must know of how the two sides were matched, and what the verdict holds for."""
    ends = [side.steps.last for side in (pair.first, pair.second) if side.steps]
    if len(ends) == 2 and need_tokens(ends) and all(end.tokens for end in ends):
        yield f"They were trained on {listed(dict.fromkeys(f'{end.tokens:,}' for end in ends))} tokens."
    if pair.is_behind:
        yield f"{pair.subject.whole_run.label()} is not known to be finished, so it may catch up."
    if pair.difference.noise == SEEDS and not (pair.subject.is_seed_mean or pair.reference.is_seed_mean):
        yield BORROWED_SEEDS
    elif pair.is_within_run:
        yield allowed_for(pair.difference.noise, f"score at least {FEWEST_CHECKPOINTS} checkpoints")
    else:
        yield allowed_for(pair.difference.noise)
    if pair.differs_in_precision:
        yield f"It sets {pair.first.precision} against {pair.second.precision}."


def on_pair(lines: Sequence[Change], categories: Sequence[Change]) -> Finding:
    """Return the finding on one pair, from its lines on one part of the study."""
    pair = lines[0]
    task, *other_tasks = dict.fromkeys(line.scope.task for line in on_tasks(lines) or lines[:1])
    names = [side_name(side, task, pair.scope.study_shots) for side in (pair.first, pair.second)]
    verdict, *others = [*change_sentences(lines, categories)] or ["No task shows a difference."]
    return Finding(
        " against ".join(names) + (on_part(lines) if other_tasks else f" on {task}"),
        " ".join(filter(None, [with_how_unlike(verdict, lines), *others, *circumstances(pair)])),
        tuple(link_to_broken_answers(lines)),
    )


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


def on_changes(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield a finding on where each entry stands now.

    An unfinished run that meets the reference at a like checkpoint gets none on how far it is behind its end.
    """
    changes = list(filter(is_telling, verdicts.changes))
    matched = {(x.subject.entry, x.reference.entry) for x in changes if x.is_gated}
    changes = [x for x in changes if x.is_gated or (x.subject.entry, x.reference.entry) not in matched]
    by_task = group_by(verdicts.category_changes, lambda x: (x.subject, x.reference, x.scope.key.whole_task))
    told, with_few_items = set(), list[Change]()
    for lines in group_by_part(changes, lambda line: (line.subject, line.reference)):
        categories = [
            x for line in lines for x in by_task.get((line.subject, line.reference, line.scope.key), ())
        ]
        if order := order_of(lines, categories):
            losses = [x.difference.difference for x in (*lines, *categories) if x.difference.verdict == WORSE]
            yield Ranked(order, -100 * max(map(abs, losses), default=0), on_pair(lines, categories))
            told.add(pair_of(lines[0]))
        elif not lines[0].is_within_run:
            with_few_items += lines
    if untold := [x for x in with_few_items if pair_of(x) not in told]:
        pairs = listed(dict.fromkeys(f"{x.subject.label()} against {x.reference.label()}" for x in untold), 3)
        most = counted(max(x.difference.n for x in untold), "item")
        text = f"For {pairs}, no figure has more than {most}, and none shows a difference."
        yield Ranked(Order.FEW_ITEMS, 0, Finding("Too few items", text))
    yield from on_unlike_pairs([*verdicts.changes, *verdicts.all_pairs], told)


def on_signals(signals: Sequence[Signal]) -> Iterator[Ranked]:
    """Yield the tasks that are shown to be noisy, if some other is shown to tell the runs apart."""
    noisy = [
        x.scope.task
        for x in signals
        if not x.scope.is_mean and not x.scope.in_units and x.ratio_high < COIN_TOSS
    ]
    if noisy and any(signal.ratio_low >= COIN_TOSS for signal in signals):
        tasks = listed(dict.fromkeys(noisy), 8)
        text = f"On {tasks}, accuracy hardly tells these runs apart. See tables/signal.csv."
        yield Ranked(Order.NOISY_TASKS, 0, Finding("Noisy tasks", text))
