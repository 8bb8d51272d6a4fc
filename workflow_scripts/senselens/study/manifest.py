"""From a study to its manifest, which the steps that make tables, figures and the report are given."""

from collections.abc import Sequence
from dataclasses import replace

from senselens.grouping import group_by
from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.subjects import Subject
from senselens.study.study import Case, Study
from senselens.tasks.catalogue import BENCHMARKS, SUITES, WITH_OWN_MEAN
from senselens.tasks.suites.means import suites_with_own_mean


def whole_suites(study: Study) -> list[str]:
    """Return the suites with a mean of their own of which the config lists every task."""
    listed = {case.task for case in study.grid}
    return [name for name in WITH_OWN_MEAN if listed.issuperset(SUITES[name]) and name not in study.tasks]


def can_have_scores(study: Study, case: Case) -> bool:
    """Return whether a model can be asked a task, or has results on it."""
    stored = study.stored.get(case.model)
    return not stored or any(scores.task == case.task for scores in stored.scores)


def own_shots(study: Study, task: str, cases: Sequence[Case]) -> tuple[int, ...]:
    """Return the numbers of shots that stand under the study's 0. See `TaskRole`."""
    shots = [study.shots(case) for case in cases if can_have_scores(study, case)]
    counts = tuple(sorted({count for model_shots in shots for count in model_shots}))
    if len(counts) > 1 and max(map(len, shots)) == 1 and any(case.model in study.stored for case in cases):
        return counts
    return study.task(task).shots if len(study.task(task).shots) == 1 else ()


def tasks_of_the_average(study: Study) -> set[str]:
    """Return the listed tasks. Of tasks that come from results, only those that all entries have count."""
    listed, entries = {case.task for case in study.grid}, dict[str, set[str]]()
    if study.takes_stored_tasks:
        for case in study.cases("accuracy"):
            tasks = entries.setdefault(study.subject(case.model).entry_name, set())
            tasks.update([case.task] if can_have_scores(study, case) else [])
    return listed.intersection(*entries.values()) or listed


def task_roles(study: Study) -> dict[str, TaskRole]:
    """Return how the tables treat each task: its metric, its mean and its shots."""
    listed, cases = tasks_of_the_average(study), group_by(study.cases("accuracy"), lambda case: case.task)
    suite_of = {task: suite for suite in whole_suites(study) for task in SUITES[suite]}
    return {
        name: TaskRole(
            study.headline(name),
            study.metric(name),
            in_average=name in listed and name not in suite_of,
            suite=suite_of.get(name, ""),
            questions=next(other.name for other in study.tasks.values() if other.source == spec.source),
            is_lettered=spec.lettered,
            is_benchmark=spec.reader == name and name in BENCHMARKS,
            own_shots=own_shots(study, name, cases.get(name, [])),
        )
        for name, spec in study.tasks.items()
    }


def reference_of(study: Study) -> Subject | None:
    """Return the subject that `accuracy.reference` names. A run stands for its last checkpoint."""
    name = study.config.accuracy.reference
    if not name or name in study.models:
        return study.subject(name) if name else None
    if name in study.series:
        return study.subject(study.series[name])
    return study.seed_group(name).mean


def manifest_of(study: Study) -> Manifest:
    planned: dict[str, dict[str, list[int]]] = {}
    for case in study.cases("accuracy"):
        planned.setdefault(case.model, {})[case.task] = study.shots(case)
    return Manifest(
        subjects={name: study.subject(name) for name in (*study.models, *study.tunings)},
        tasks=task_roles(study),
        planned=planned,
        suites=suites_with_own_mean(whole_suites(study)),
        reference=reference_of(study),
        margins=Margins(study.config.accuracy.margin, study.config.accuracy.margin_bits),
        settings={name: settings for name, settings in study.settings.items() if settings},
        named_metrics=tuple(study.named_metrics().values()),
        directions={
            name: "higher" if is_higher else "lower"
            for name, is_higher in study.config.accuracy.higher_is_better.items()
        },
    )


def for_stage(manifest: Manifest, study: Study, stage: str, reads_stored: bool = False) -> Manifest:
    """Return the manifest without the tasks that only other analyses take, so that they rebuild nothing.

    Only a step that `reads_stored` results is told where they lie.
    """
    taken = {case.task for name in (stage, "accuracy") for case in study.cases(name)}
    taken |= {task for tuning in study.tunings.values() for task in (tuning.task, *tuning.also_on)}
    tasks = {task: role for task, role in manifest.tasks.items() if task in taken}
    return replace(manifest, tasks=tasks, stored=tuple(study.stored_cases()) if reads_stored else ())
