"""What `--fail-if-worse` says: what it judged, what is worse, and what it could not judge."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.asking import unlike_sentence
from senselens.report.findings.breaks import events_in, when_and_where
from senselens.report.findings.not_compared import gap_sentence
from senselens.report.wording import counted, listed, sentences_text, where_text, with_these_shots
from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import WORSE
from senselens.verdicts.study import Verdicts


def on_scopes(scopes: Sequence[Scope]) -> str:
    """Return, for example, " on piqa and boolq". A mean is named only if nothing else is."""
    return f" on {where_text([scope for scope in scopes if not scope.is_mean] or scopes)}"


def pair_and_shots(change: Change) -> tuple[Subject, Subject, int]:
    return change.subject, change.reference, change.scope.study_shots


def worse_pair_sentences(verdicts: Verdicts) -> Iterator[str]:
    for (subject, reference, shots), lines in group_by(verdicts.failures.changes, pair_and_shots).items():
        where = on_scopes([line.scope for line in lines]) + with_these_shots(lines[0].scope)
        of_pair = (line for line in verdicts.changes if pair_and_shots(line)[:2] == (subject, reference))
        sentence = f"{subject.label(shots=shots)} is worse than {reference.label()}{where}."
        yield sentences_text(sentence, unlike_sentence(of_pair))


def open_break_sentences(verdicts: Verdicts) -> Iterator[str]:
    """Yield a sentence on each run's breaks, unless the sentence on a pair tells of the same drop."""
    failing_pairs = set(map(pair_and_shots, verdicts.failures.changes))
    breaks = (
        run_break
        for run_break in verdicts.failures.breaks
        if (run_break.first_bad, run_break.last_good, run_break.scope.study_shots) not in failing_pairs
    )
    by_run = group_by(breaks, lambda run_break: (run_break.first_bad.run, run_break.scope.study_shots))
    for (_, shots), of_run in by_run.items():
        events = listed(map(when_and_where, events_in(of_run, verdicts)), 3)
        yield f"{of_run[0].first_bad.whole_run.label(shots=shots)} got worse {events}, and has not recovered."


def worse_sentences(verdicts: Verdicts) -> Iterator[str]:
    """Yield a sentence for each pair and each run on which the gate fails. Each curve is named only once."""
    failures = verdicts.failures
    yield from worse_pair_sentences(verdicts)
    yield from open_break_sentences(verdicts)
    named = {(run_break.first_bad.run, run_break.scope.key) for run_break in failures.breaks}
    trends = (trend for trend in failures.trends if (trend.last.run, trend.scope.key) not in named)
    for (last, shots), falling in group_by(
        trends, lambda trend: (trend.last, trend.scope.study_shots)
    ).items():
        where = on_scopes([trend.scope for trend in falling])
        yield f"{last.whole_run.label(shots=shots)} is getting worse{where}."
    named |= {(trend.last.run, trend.scope.key) for trend in failures.trends}
    named |= {(change.subject.run, change.scope.key) for change in failures.changes if change.is_within_run}
    slides = (best for best in failures.slides if (best.last.run, best.scope.key) not in named)
    for (last, shots), bests in group_by(slides, lambda best: (best.last, best.scope.study_shots)).items():
        where = on_scopes([best.scope for best in bests])
        if all(best.is_unusual for best in bests):
            where += ", by more than its checkpoints usually differ"
        yield f"{last.label(shots=shots)} is worse than its run's best checkpoint{where}."


def search_sentence(verdicts: Verdicts, newest: Subject) -> str:
    """Return, after a space, how many of a run's checkpoints were searched for breaks."""
    if not (newest.run and (searched := dict(verdicts.coverage.searched).get(newest))):
        return ""
    if searched < (count := len(verdicts.checkpoints[newest.run])):
        return (
            f" Only {searched} of its run's {count} checkpoints were searched for breaks on every task, "
            "because the others cannot be compared with it."
        )
    return f" Its run's {count} checkpoints were searched for breaks." if count > 2 else ""


def judged_sentences(verdicts: Verdicts) -> Iterator[str]:
    """Yield what the gate compared, and what it leaves out on purpose."""
    coverage = verdicts.coverage
    by_pair = group_by(
        (*verdicts.changes, *verdicts.category_changes), lambda change: (change.subject, change.reference)
    )
    for subject, pairs in group_by(coverage.compared, lambda pair: pair[0]).items():
        lines = [line for pair in pairs for line in by_pair[pair]]
        sizes = [counted(len({line.scope.task for line in lines if not line.scope.is_mean}), "task")]
        if categories := {(line.scope.task, line.scope.category) for line in lines if line.scope.category}:
            are_domains = all(line.scope.is_text for line in lines if line.scope.category)
            sizes.append(f"{len(categories)} {'domains' if are_domains else 'categories'}")
        search = search_sentence(verdicts, subject)
        references = listed(reference.label() for _, reference in pairs)
        yield f"{subject.label()} was compared with {references}, on {listed(sizes)}.{search}"
    for first in coverage.first_checkpoints:
        yield f"{first.label()} is its run's first checkpoint, so it has no earlier one to be compared with."
    behind = (change for change in verdicts.changes if change.is_behind)
    for lines in group_by(behind, lambda change: (change.subject.entry, change.reference.entry)).values():
        state = (
            "is so far worse than"
            if any(line.difference.verdict == WORSE for line in lines)
            else "is not judged against"
        )
        yield (
            f"{lines[0].subject.label()} {state} {lines[0].reference.label()}, which does not count while "
            "it is still training. If its training has ended, set `finished: true` in its entry."
        )


def not_judged_sentences(verdicts: Verdicts) -> Iterator[str]:
    coverage = verdicts.coverage
    yield from (gap_sentence([gap]) for gap in coverage.gaps)
    yield from (
        f"{first.label()} lacks scores on some task." for first in coverage.unscored_first_checkpoints
    )
    is_waiting = any(change.is_behind for change in verdicts.changes)
    if not (is_waiting or any(vars(coverage).values())):
        yield "Nothing was compared. The gate needs two models, or a folder of checkpoints."


def gate_sentences(verdicts: Verdicts) -> dict[str, list[str]]:
    """Return the gate's part of summary.json."""
    return {
        "judged": list(judged_sentences(verdicts)),
        "worse": list(worse_sentences(verdicts)),
        "not_judged": list(not_judged_sentences(verdicts)),
    }
