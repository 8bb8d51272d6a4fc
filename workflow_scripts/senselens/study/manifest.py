"""From a study to its manifest, which the steps that make tables, figures and the report are given."""

from dataclasses import replace

from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.subjects import Subject
from senselens.study.study import Study
from senselens.tasks.catalogue import BENCHMARKS, SUITES, WITH_OWN_MEAN
from senselens.tasks.suites.means import suites_with_own_mean


def whole_suites(study: Study) -> list[str]:
    """Return the suites with a mean of their own of which the config lists every task."""
    listed = {case.task for case in study.grid}
    return [name for name in WITH_OWN_MEAN if listed.issuperset(SUITES[name]) and name not in study.tasks]


def task_roles(study: Study) -> dict[str, TaskRole]:
    listed = {case.task for case in study.grid}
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
            own_shots=spec.shots[0] if len(spec.shots) == 1 else None,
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
    )


def for_stage(manifest: Manifest, study: Study, stage: str, reads_stored: bool = False) -> Manifest:
    """Return the manifest without the tasks that only other analyses take, so that they rebuild nothing.

    Only a step that `reads_stored` results is told where they lie.
    """
    taken = {case.task for name in (stage, "accuracy") for case in study.cases(name)}
    taken |= {task for tuning in study.tunings.values() for task in (tuning.task, *tuning.also_on)}
    tasks = {task: role for task, role in manifest.tasks.items() if task in taken}
    return replace(manifest, tasks=tasks, stored=tuple(study.stored_cases()) if reads_stored else ())
