"""What `--fail-if-worse` says: what it judged, what is worse, and what it could not judge."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.asking import unlike_sentence
from senselens.report.findings.breaks import events_in, when_and_where
from senselens.report.findings.not_compared import gap_sentence
from senselens.report.wording import counted, listed, sentences_text, where_text, with_these_shots
from senselens.results.subjects import Subject
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import WORSE
from senselens.verdicts.study import Verdicts


def on_scopes(scopes: Sequence[Scope]) -> str:
    """Return, for example, " on piqa and boolq". A mean is named only if nothing else is."""
    return f" on {where_text([scope for scope in scopes if not scope.is_mean] or scopes)}"


def worse_sentences(verdicts: Verdicts) -> Iterator[str]:
    """Yield a sentence for each pair and each run on which the gate fails."""
    failures = verdicts.failures
    by_pair = group_by(failures.changes, lambda x: (x.subject, x.reference, x.scope.study_shots))
    for (subject, reference, shots), lines in by_pair.items():
        where = on_scopes([line.scope for line in lines]) + with_these_shots(lines[0].scope)
        sentence = f"{subject.label(shots=shots)} is worse than {reference.label()}{where}."
        of_pair = (x for x in verdicts.changes if (x.subject, x.reference) == (subject, reference))
        yield sentences_text(sentence, unlike_sentence(of_pair))
    earlier = (x for x in failures.breaks if (x.first_bad, x.last_good, x.scope.study_shots) not in by_pair)
    for (_, shots), breaks in group_by(earlier, lambda x: (x.first_bad.run, x.scope.study_shots)).items():
        events = listed(map(when_and_where, events_in(breaks, verdicts)), 3)
        yield f"{breaks[0].first_bad.whole_run.label(shots=shots)} got worse {events}, and has not recovered."
    told = {(x.first_bad.run, x.scope.key) for x in failures.breaks}
    trends = (x for x in failures.trends if (x.last.run, x.scope.key) not in told)
    for (last, shots), falling in group_by(trends, lambda x: (x.last, x.scope.study_shots)).items():
        yield f"{last.whole_run.label(shots=shots)} is getting worse{on_scopes([x.scope for x in falling])}."
    told |= {(x.last.run, x.scope.key) for x in failures.trends}
    told |= {(x.subject.run, x.scope.key) for x in failures.changes if x.is_within_run}
    slides = (x for x in failures.slides if (x.last.run, x.scope.key) not in told)
    for (last, shots), bests in group_by(slides, lambda x: (x.last, x.scope.study_shots)).items():
        where = on_scopes([best.scope for best in bests])
        beyond = (
            ", by more than its checkpoints usually differ" if all(best.is_unusual for best in bests) else ""
        )
        yield f"{last.label(shots=shots)} is worse than its run's best checkpoint{where}{beyond}."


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
    by_pair = group_by((*verdicts.changes, *verdicts.category_changes), lambda x: (x.subject, x.reference))
    for subject, pairs in group_by(coverage.compared, lambda pair: pair[0]).items():
        lines = [line for pair in pairs for line in by_pair[pair]]
        sizes = [counted(len({x.scope.task for x in lines if not x.scope.is_mean}), "task")]
        if categories := {(x.scope.task, x.scope.category) for x in lines if x.scope.category}:
            are_domains = all(x.scope.is_text for x in lines if x.scope.category)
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
            if any(x.difference.verdict == WORSE for x in lines)
            else "is not judged against"
        )
        yield (
            f"{lines[0].subject.label()} {state} {lines[0].reference.label()}, which does not count while "
            "it is still training. If its training has ended, set `finished: true` in its entry."
        )


def not_judged_sentences(verdicts: Verdicts) -> Iterator[str]:
    coverage = verdicts.coverage
    yield from (gap_sentence([gap]) for gap in coverage.gaps)
    yield from (f"{x.label()} lacks scores on some task." for x in coverage.unscored_first_checkpoints)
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
