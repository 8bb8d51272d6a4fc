"""Whether two evaluations can be compared. If they cannot, there is always a reason for the reader."""

from senselens.results.evaluation import Evaluation
from senselens.results.subjects import Subject
from senselens.statistics.outcomes import shared_rows
from senselens.verdicts.index import EvaluationIndex, MetricKey

NO_SHARED_ITEMS = "they have no items in common"
OTHER_QUESTIONS = "they have different questions under this name, and none in common"
UNKNOWN_DIRECTION = (
    "it is not known whether a higher {0} is better. Say so with --higher-is-better {0} or --lower-is-better "
    "{0}, or in a config under `accuracy.higher_is_better`"
)


def why_scores_differ_in_kind(first: Evaluation, second: Evaluation) -> str | None:
    """Return why the items of these two cannot be paired, as words that follow "because", or None."""
    if first.subject.run and second.subject.run and first.subject.run.shares_folder_with(second.subject.run):
        return "they are from separate training runs in one folder"
    has_log = first.asking.is_from_log or second.asking.is_from_log
    if has_log and first.metric != second.metric:
        return (
            f"{first.subject.label()} goes by {first.metric}, and {second.subject.label()} by {second.metric}"
        )
    if not has_log and first.asking.scoring_protocol != second.asking.scoring_protocol:
        return (
            f"{first.subject.label()} was scored by scoring protocol {first.asking.scoring_protocol}, and "
            f"{second.subject.label()} by {second.asking.scoring_protocol}, which may give other scores"
        )
    if shared_rows([first.outcomes, second.outcomes]).empty:
        return OTHER_QUESTIONS if has_log else NO_SHARED_ITEMS
    if first.outcomes.direction == "unknown":
        return UNKNOWN_DIRECTION.format(first.metric)
    return None


def why_not_comparable(index: EvaluationIndex, model: Subject, other: Subject, key: MetricKey) -> str | None:
    """Return why a figure that both models have cannot be compared, or None if it can."""
    for first, second in zip(
        index.evaluations_for(model, key), index.evaluations_for(other, key), strict=True
    ):
        if first.shots != second.shots and not index.manifest.tasks[first.task].own_shots:
            return f"{model.label()} was given {first.shots} shots, and {other.label()} {second.shots}"
        if key.in_units and first.asking.is_masked != second.asking.is_masked:
            return "a masked model's bits per byte cannot be set against a causal model's"
        if reason := why_scores_differ_in_kind(first, second):
            return reason
    return None
