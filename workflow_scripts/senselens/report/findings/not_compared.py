"""The pairs that got no verdict, each with its reason."""

from collections.abc import Iterator, Sequence

from senselens.grouping import group_by
from senselens.report.section import report_table
from senselens.report.table import Table
from senselens.report.wording import counted, listed
from senselens.verdicts.gaps import NotCompared

MOST_SENTENCES = 5


def gap_sentence(alike: Sequence[NotCompared]) -> str:
    """Return a sentence on the last of these pairs, which counts the others."""
    gap = alike[-1]
    tasks = f" on {listed(gap.tasks)}" if gap.tasks else ""
    others = f" The report lists {counted(len(alike) - 1, 'more pair')} like this." if alike[1:] else ""
    subject, reference = gap.subject.label(shots=gap.study_shots), gap.reference.label()
    return f"{subject} is not compared with {reference}{tasks}, because {gap.reason}.{others}"


def gap_sentences(gaps: Sequence[NotCompared]) -> list[str]:
    """Return the first few sentences on the gaps.

    The checkpoints of a run that lack the same tasks share one.
    """
    by_position = sorted(gaps, key=lambda gap: gap.subject.position)
    groups = group_by(
        by_position, lambda gap: (gap.subject.entry, gap.reference.entry, gap.tasks, gap.study_shots)
    )
    sentences = list(map(gap_sentence, groups.values()))
    if len(sentences) > MOST_SENTENCES:
        return [
            *sentences[:MOST_SENTENCES],
            "The report's table “Pairs that are not compared” has the others.",
        ]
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
