"""The sentences on pairs that were not asked alike, as can happen with logs of other tools."""

from collections.abc import Container, Iterable, Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.findings.order import Order, Ranked
from senselens.report.section import Finding
from senselens.report.wording import counted, listed
from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change

MOST_SENTENCES = 3


def pair_of(change: Change) -> frozenset[Subject]:
    return frozenset((change.subject, change.reference))


def how_unlike(lines: Iterable[Change]) -> str:
    """Return, for example, "on piqa, new had 5 shots and old 0", or "" if the pair was asked alike."""
    by_phrases = group_by((x for x in lines if x.unlike and x.scope.kind == "task"), lambda x: x.unlike)
    return "; ".join(
        f"on {listed(dict.fromkeys(x.scope.task for x in alike))}, {', and '.join(phrases)}"
        for phrases, alike in by_phrases.items()
    )


def with_how_unlike(sentence: str, lines: Iterable[Change]) -> str:
    """Return a verdict's sentence, which then also says how the two sides were not asked alike."""
    unlike = how_unlike(lines)
    return f"{sentence.removesuffix('.')}, but they were not asked alike: {unlike}." if unlike else sentence


def on_unlike_pairs(changes: Sequence[Change], told: Container[frozenset[Subject]]) -> Iterator[Ranked]:
    """Yield a finding on the pairs whose difference no finding of their own has `told`, as within a run."""
    by_pair = group_by((x for x in changes if x.unlike), pair_of)
    sentences = [
        f"{lines[0].subject.label()} against {lines[0].reference.label()}: "
        f"{how_unlike(x for x in lines if x.subject == lines[0].subject)}."
        for pair, lines in by_pair.items()
        if pair not in told
    ]
    if more := len(sentences[MOST_SENTENCES:]):
        sentences[MOST_SENTENCES:] = [
            f"The column `unlike` in the tables names {counted(more, 'more pair')}."
        ]
    if sentences:
        text = " ".join(["These verdicts are also about how the models were asked.", *sentences])
        yield Ranked(Order.NOT_ASKED_ALIKE, 0, Finding("Not asked alike", text))
