"""Runs the steps of a study of results in this process, without Snakemake."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from typer.testing import CliRunner

from senselens.cli import app
from senselens.files import read_csv, read_json
from senselens.files.paths import ITEMS, REPORT, SCORES, SUMMARY, SUMMARY_JSON, TABLE, wildcards_of
from senselens.models.fetch import fetch_model
from senselens.stages import STAGES
from senselens.stages.accuracy.plan import TABLE_NAMES
from senselens.stages.accuracy.scores import score_items
from senselens.study.build import build_study
from senselens.tasks.splits import make_items, part_and_shots
from senselens.workflow.compare import write_results
from senselens.workflow.read_config import read_config


def plan(**config):
    return build_study(read_config([], config), STAGES)


def score_models(study):
    """Score the models that have weights, and return their scores files."""
    paths = list(map(Path, study.judged_scores_files()))
    for path in paths:
        task, model, shots = wildcards_of(SCORES, path).values()
        items, model_file = Path(study.asked_items(task, model, int(shots))), Path(study.model_file(model))
        part, count = part_and_shots(wildcards_of(ITEMS, items)["part"])
        make_items(items, study.task(task), part, study.config.limit, study.sample(task), shots=count)
        fetch_model(model_file, study.models[model])
        score_items(path, model_file, items, "float32", choices_alone=False, shots=int(shots))
    return paths


def written_results(**more):
    """Return the tables by their names, with summary.json, the terminal's text and the page."""
    tables = {name: read_csv(Path(TABLE.format(name=name))) for name in TABLE_NAMES}
    text, page = " ".join(Path(SUMMARY).read_text().split()), Path(REPORT).read_text()
    return SimpleNamespace(text=text, page=page, json=read_json(Path(SUMMARY_JSON)), **tables, **more)


def without_figures():
    return patch("senselens.workflow.compare.accuracy_figures")


def compare(*arguments, status=0):
    """Run `senselens compare` without its figures. A refusal gives its message instead of results."""
    with without_figures():
        done = CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    printed = " ".join(done.output.split())
    return printed if status == 1 else written_results(printed=printed)


def run_study(draws=False, **config):
    study = plan(**config)
    score_models(study)
    with nullcontext() if draws else without_figures():
        write_results(study)
    return written_results(study=study)
