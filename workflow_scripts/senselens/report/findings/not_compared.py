"""The pairs that got no verdict, each with its reason."""

from collections.abc import Iterator, Sequence

from senselens.report.exports import Table
from senselens.report.section import report_table
from senselens.report.wording import counted, listed
from senselens.verdicts.changes import NotCompared

MOST_SENTENCES = 5


def gap_sentences(gaps: Sequence[NotCompared]) -> list[str]:
    """Return a sentence for each of the first few pairs, and one that counts the others."""
    sentences = [
        f"{gap.subject.label(shots=gap.study_shots)} is not compared with {gap.reference.label()}"
        f"{f' on {listed(gap.tasks)}' if gap.tasks else ''}, because {gap.reason}."
        for gap in gaps[:MOST_SENTENCES]
    ]
    if others := len(gaps[MOST_SENTENCES:]):
        sentences.append(
            f"The report's table “Pairs that are not compared” has {counted(others, 'more line')}."
        )
    return sentences


def gaps_table(gaps: Sequence[NotCompared]) -> Iterator[Table]:
    return report_table(
        "not_compared",
        "Pairs that are not compared",
        "These pairs have no verdict on the tasks that are named, nor on a mean over those tasks.",
        (
            {"Model": gap.subject.label(shots=gap.study_shots), "Against": gap.reference.label()}
            | {"Tasks": ", ".join(gap.tasks) or "all", "Because": gap.reason}
            for gap in gaps
        ),
    )
