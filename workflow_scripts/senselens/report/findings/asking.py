"""The sentences on pairs that were not asked alike, as can happen with logs of other tools."""

from collections.abc import Container, Iterable, Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.order import Order, Ranked
from senselens.report.section import Finding
from senselens.report.wording import counted, listed, sentences_text
from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change

MOST_DETAILS = 5  # pairs


def pair_of(change: Change) -> frozenset[Subject]:
    return frozenset((change.subject, change.reference))


def how_unlike(lines: Iterable[Change]) -> str:
    """Return, for example, "on piqa, new had 5 shots and old 0", or "" if the pair was asked alike."""
    unlike = (line for line in lines if line.unlike and line.scope.kind == "task")
    return "; ".join(
        f"on {listed(dict.fromkeys(line.scope.task for line in alike))}, {', and '.join(phrases)}"
        for phrases, alike in group_by(unlike, lambda line: line.unlike).items()
    )


def unlike_sentence(lines: Iterable[Change]) -> str:
    """Return the sentence that follows a verdict on two sides that were not asked alike, or else ""."""
    differences = how_unlike(lines)
    return f"But they were not asked alike: {differences}." if differences else ""


def on_unlike_pairs(
    changes: Sequence[Change], pairs_with_finding: Container[frozenset[Subject]]
) -> Iterator[Ranked]:
    """Yield a finding on the pairs that were not asked alike and have none of their own, as within a run."""
    sentences = [
        f"{lines[0].subject.label()} against {lines[0].reference.label()}: "
        f"{how_unlike(line for line in lines if line.subject == lines[0].subject)}."
        for pair, lines in group_by((change for change in changes if change.unlike), pair_of).items()
        if pair not in pairs_with_finding
    ]
    if sentences:
        first, *others = sentences
        title = "Some verdicts may come from how the models were asked, and not from the models"
        more = (
            f"The column `unlike` in the tables names {counted(len(others), 'more pair')}." if others else ""
        )
        finding = Finding(title, sentences_text(first, more), details=sentences_text(*others[:MOST_DETAILS]))
        yield Ranked(Order.NOT_ASKED_ALIKE, 0, finding)
