"""Each model against its baselines, and against itself in another format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Margins
from senselens.results.subjects import Subject
from senselens.statistics.compare import compare
from senselens.statistics.outcomes import Outcomes
from senselens.verdicts.comparable import why_scores_differ_in_kind
from senselens.verdicts.index import EvaluationIndex
from senselens.verdicts.judging import BETTER, WORSE, Difference, PairedTest, judge

# The rules that need no reasoning, each with its name for readers.
BASELINES = {
    "majority": "the majority label",
    "shortest": "the shortest choice",
    "longest": "the longest choice",
    "choices_alone": "the choices alone",
}
AgainstChance = Literal[
    "beats chance and measured baselines", "beats chance, not all baselines", "may be chance", "below chance"
]
BEATS_ALL: AgainstChance = "beats chance and measured baselines"
BEATS_CHANCE: AgainstChance = "beats chance, not all baselines"
MAY_BE_CHANCE: AgainstChance = "may be chance"
BELOW_CHANCE: AgainstChance = "below chance"


@dataclass(frozen=True)
class AgainstBaseline:
    """A model less a baseline on one task. It is a line of baselines.csv."""

    evaluation: Evaluation
    baseline: str  # "chance", one of BASELINES, or "zero_shot" for the same model without its shots
    difference: Difference


@dataclass(frozen=True)
class Standing:
    """What the tests of one evaluation against its baselines come to."""

    against_chance: AgainstChance | None = None  # None if the task has no chance level
    unbeaten: tuple[str, ...] = ()  # those of BASELINES that it is not shown to beat
    shots_gain: Difference | None = None  # over the same model without shots
    over_chance: Difference | None = None


@dataclass(frozen=True)
class FormatChange:
    """A model on a task with lettered options, less the same task as cloze. It is a line of formats.csv."""

    subject: Subject
    shots: int
    letters: str  # the two tasks' names
    cloze: str
    cloze_metric: str
    difference: Difference


def baselines_of(index: EvaluationIndex, evaluation: Evaluation) -> dict[str, Outcomes]:
    baselines = {
        name: evaluation.measures[name] for name in ("chance", *BASELINES) if name in evaluation.measures
    }
    zero_shot = index.by_subject.get((evaluation.subject.name, 0), {}).get(evaluation.task)
    if evaluation.shots and zero_shot and not zero_shot.shots:
        baselines |= (
            {} if why_scores_differ_in_kind(evaluation, zero_shot) else {"zero_shot": zero_shot.outcomes}
        )
    return baselines


def judge_baselines(index: EvaluationIndex) -> list[AgainstBaseline]:
    """Return each accuracy against its baselines. The correction runs over a task's tests of one baseline."""
    lines, tests = [], []
    for evaluation in (evaluation for evaluation in index.evaluations if evaluation.outcomes.is_rate):
        for name, baseline in baselines_of(index, evaluation).items():
            comparison = compare(evaluation.outcomes, baseline)._replace(metric=evaluation.metric)
            lines.append((evaluation, name))
            tests.append(PairedTest(comparison, family=(evaluation.task, name)))
    return [
        AgainstBaseline(*line, difference)
        for line, difference in zip(lines, judge(tests, Margins()), strict=True)
    ]


def standing_from(differences: dict[str, Difference]) -> Standing:
    """Return an evaluation's standing, from its difference to each baseline."""
    unbeaten = tuple(
        name for name in BASELINES if name in differences and differences[name].verdict != BETTER
    )
    against_chance = None
    if chance := differences.get("chance"):
        by_verdict = {BETTER: BEATS_CHANCE if unbeaten else BEATS_ALL, WORSE: BELOW_CHANCE}
        against_chance = by_verdict.get(chance.verdict, MAY_BE_CHANCE)
    return Standing(against_chance, unbeaten, differences.get("zero_shot"), chance)


def standings(baselines: Iterable[AgainstBaseline]) -> dict[Evaluation, Standing]:
    differences: dict[Evaluation, dict[str, Difference]] = {}
    for line in baselines:
        differences.setdefault(line.evaluation, {})[line.baseline] = line.difference
    return {evaluation: standing_from(by_baseline) for evaluation, by_baseline in differences.items()}


def in_both_formats(index: EvaluationIndex) -> Iterator[tuple[Evaluation, Evaluation]]:
    """Yield each evaluation with lettered options, with that of the same model and questions as cloze."""
    roles = index.manifest.tasks
    for by_task in index.by_subject.values():
        for letters, cloze in permutations(by_task.values(), 2):
            if (
                roles[letters.task].is_lettered
                and not roles[cloze.task].is_lettered
                and roles[letters.task].questions == roles[cloze.task].questions
                and letters.has_accuracy
                and cloze.has_accuracy
                and letters.shots == cloze.shots
            ):
                yield letters, cloze


def judge_formats(index: EvaluationIndex) -> list[FormatChange]:
    """Return lettered options against cloze. The correction runs over a model's tasks."""
    pairs = list(in_both_formats(index))
    tests = [
        PairedTest(compare(letters.outcomes, cloze.outcomes), family=(cloze.subject, cloze.shots))
        for letters, cloze in pairs
    ]
    return [
        FormatChange(cloze.subject, cloze.shots, letters.task, cloze.task, cloze.metric, difference)
        for (letters, cloze), difference in zip(pairs, judge(tests, index.manifest.margins), strict=True)
    ]
