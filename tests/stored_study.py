"""Runs the steps of a study of results in this process, without Snakemake."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from planted_study import TABLES
from senselens.errors import NotApplicable
from senselens.files import read_csv, read_json
from senselens.files.paths import ITEMS, TABLE, VERDICTS, wildcards_of
from senselens.stages import STAGES
from senselens.stages.accuracy.tables import accuracy_tables
from senselens.study.build import build_study
from senselens.study.manifest import for_stage, manifest_of
from senselens.tasks.splits import make_items, part_and_shots
from senselens.workflow.read_config import read_config
from senselens.workflow.report import write_report


def plan(**config):
    return build_study(read_config([], config), STAGES)


def write_items_file(study, path):
    """Return whether the task has items."""
    names = wildcards_of(ITEMS, path)
    part, shots = part_and_shots(names["part"])
    try:
        make_items(
            path,
            study.task(names["task"]),
            part,
            study.config.limit,
            study.sample(names["task"]),
            shots=shots,
        )
    except NotApplicable:
        return False
    return True


def score_models(study):
    """Score the models that have weights, and return their scores files."""
    from senselens.files.paths import SCORES
    from senselens.models.fetch import fetch_model
    from senselens.stages.accuracy.scores import score_items

    paths = list(map(Path, study.judged_scores_files()))
    for path in paths:
        task, model, shots = wildcards_of(SCORES, path).values()
        items, model_file = Path(study.asked_items(task, model, int(shots))), Path(study.model_file(model))
        write_items_file(study, items)
        fetch_model(model_file, study.models[model])
        score_items(path, model_file, items, "float32", choices_alone=False, shots=int(shots))
    return paths


def run_study(**config):
    """Return the study, its tables by name, its summary.json and its page."""
    study = plan(**config)
    manifest = for_stage(manifest_of(study), study, "accuracy", reads_stored=True)
    wanted = {
        *(ITEMS.format(task=task, part="eval") for task in study.tasks),
        *(x.study_items for x in manifest.stored),
    }
    items = [path for path in map(Path, sorted(wanted)) if write_items_file(study, path)]
    tables = {name: Path(TABLE.format(name=name)) for name in TABLES["accuracy"]}
    typed, scores = Path(VERDICTS.format(stage="accuracy")), score_models(study)
    accuracy_tables([*tables.values()], Path("results/answers"), typed, scores, manifest, items)
    outputs = [Path("results", name) for name in ("report.html", "summary.txt", "summary.json", "exports")]
    inputs = [*tables.values(), typed, *scores, *items]
    write_report(
        *outputs, inputs, ["accuracy"], study.skipped(), replace(manifest, stored=()), list(study.notices)
    )
    read = {name: read_csv(path) for name, path in tables.items()}
    return SimpleNamespace(
        study=study,
        page=outputs[0].read_text(),
        text=outputs[1].read_text(),
        json=read_json(outputs[2]),
        **read,
    )
