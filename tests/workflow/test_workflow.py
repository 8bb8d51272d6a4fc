"""The whole workflow on a tiny model: what it builds, and what each kind of edit rebuilds."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml

import senselens
from planted_study import Page
from senselens.files import read_csv
from small_study import MODEL, TASK, TUNED, copy_workflow, make_study, planned, snakemake
from tiny_models import save_tiny

WITH_A_MODEL = {
    "fine_tune",
    "score_items",
    "score_pairs",
    "save_attention",
    "score_heads",
    "explain_rows",
    "prune_heads",
    "save_features",
}


class Built:
    def __init__(self, root):
        self.workflow, self.folder = copy_workflow(root / "a checkout"), make_study(root / "a study")
        self.package, self.results = self.workflow / "workflow_scripts/senselens", self.folder / "results"
        self.output = self.run().stdout

    def run(self, *arguments, **options):
        return snakemake(self.folder, *arguments, workflow=self.workflow, **options)

    def plan(self, *arguments):
        return planned(self.folder, *arguments, workflow=self.workflow)

    def model_jobs(self):
        return {rule: count for rule, count in self.plan().items() if rule in WITH_A_MODEL}

    def configured(self, **changes):
        config = yaml.safe_load((self.folder / "config.yaml").read_text())
        merged = {key: config[key] + value if key == "models" else value for key, value in changes.items()}
        return edited(self.folder / "config.yaml", lambda _: yaml.safe_dump(config | merged).encode())


@contextmanager
def edited(path, change):
    before = path.read_bytes()
    path.write_bytes(change(before))
    try:
        yield
    finally:
        path.write_bytes(before)


def with_code(path):
    return edited(path, lambda code: code + b"\nEDITED = 1\n")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Built(tmp_path_factory.mktemp("workflow"))


def test_every_stage_fills_its_table_and_the_run_ends_with_the_report(built):
    promised = {
        "accuracy": "task model shots metric value low high n",
        "comparisons": "task model_a model_b difference low high p",
        "robustness": "task model method n both_correct kept_if_correct same_answer",
        "heads": "model layer head previous_token first_token diagonal duplicate_token induction",
        "pruning": "task model order fraction accuracy",
        "probing": "task model s_p1 s_p2",
    }
    for name, columns in promised.items():
        table = read_csv(built.results / f"tables/{name}.csv")
        assert list(table)[: len(columns.split())] == columns.split()
        assert MODEL in set(table.get("model", table.get("model_a")))
    assert f"Report: {built.results / 'report.html'}" in built.output
    assert "the task has no reasoning tree" in (built.results / "report.html").read_text()


def test_names_stay_text_in_commands_and_sheets(built):
    assert not list(built.folder.rglob("pwned"))
    assert set(pd.read_csv(built.results / "tables/accuracy.csv")["model"]) == {f"'{MODEL}", f"'{TUNED}"}


def test_scores_equal_the_python_interfaces_also_from_a_moved_checkpoint(built, tmp_path):
    moved = shutil.copytree(built.results / "checkpoints" / TUNED, tmp_path / "moved")
    questions = pd.read_csv(built.folder / "questions.csv")
    for name, folder in ((MODEL, built.folder / "weights"), (TUNED, moved)):
        scores, model = (
            read_csv(built.results / "scores" / TASK / name / "k0.csv"),
            senselens.load_model(folder),
        )
        questions.iloc[scores["row"].unique()].to_csv(tmp_path / "measured.csv", index=False)
        expected = senselens.score(model, senselens.load_task(tmp_path / "measured.csv"))
        np.testing.assert_allclose(scores["score"], expected["score"], atol=1e-4)
    with pytest.raises(senselens.UserError, match="was trained on 5 of these 12 items"):
        senselens.score(model, senselens.load_task(built.folder / "questions.csv"))


def test_without_a_training_file_a_fine_tuned_model_is_measured_on_the_other_half(built):
    trained = pd.read_json(built.results / "items" / TASK / "train.jsonl", lines=True)["row"]
    measured = read_csv(built.results / "scores" / TASK / TUNED / "k0.csv")["row"]
    assert sorted({*trained, *measured}) == list(range(12))
    assert read_csv(built.results / "tables/finetune.csv")["n"].tolist() == [12 - len(trained)]


def test_comments_touches_and_a_reinstall_rebuild_nothing(built, tmp_path):
    for path in (built.folder / "questions.csv", built.folder / "weights/model.safetensors"):
        os.utime(path)
    again = shutil.copytree(built.workflow, tmp_path / "again", copy_function=shutil.copy)
    source = again / "workflow_scripts/senselens/engines/prefix_tree.py"
    source.write_text(source.read_text().replace('"""Scoring', '"""Reworded: scoring') + "\n# A comment.\n")
    assert "Nothing to be done" in snakemake(built.folder, workflow=again).stdout


def test_a_new_model_runs_only_its_own_jobs(built):
    with built.configured(models=["tiny-neo"]):
        assert built.model_jobs() == dict.fromkeys(WITH_A_MODEL - {"fine_tune"}, 1)


def test_a_recipes_setting_retrains_and_a_probes_runs_no_model(built):
    with built.configured(recipes={"short": {"epochs": 2}}, probing={"neighbours": 3, "folds": 2}):
        plan = built.plan()
    assert {rule: plan[rule] for rule in WITH_A_MODEL if plan[rule]} == {"fine_tune": 1, "score_items": 1}
    assert plan["run_probes"] == 1


def test_one_more_k_builds_only_its_own_files_and_the_summaries(built):
    grid = {"family": "kth", "k": [2, 3], "size": 4}
    with built.configured(tasks=[{"name": TASK, "eval": "questions.csv"}, "starter-blank", grid]):
        plan = built.plan()
    for_the_task, summaries = (
        ["make_items", "save_features", "run_probes"],
        ["probing_tables", "probing_figures"],
    )
    assert plan == dict.fromkeys([*for_the_task, *summaries, "write_report", "report"], 1)


def test_new_data_rebuilds_its_task_alone(built):
    with edited(built.folder / "questions.csv", lambda text: text.replace(b"after 3", b"before 3")):
        assert built.model_jobs() == {"fine_tune": 1, "score_items": 2}


def test_new_weights_at_the_old_path_rebuild_all_of_that_model(built, tmp_path):
    other = (save_tiny(tmp_path, "gpt_neo", seed=1) / "model.safetensors").read_bytes()
    with edited(built.folder / "weights/model.safetensors", lambda _: other):
        assert set(built.model_jobs()) == WITH_A_MODEL


def test_scoring_code_leaves_scores_items_and_pairs_and_redoes_the_analyses(built):
    with with_code(built.package / "engines/tree.py"):
        plan = built.plan()
    assert plan["prune_heads"]
    assert not {"make_items", "make_pairs", "fetch_model"} & set(plan)
    assert plan["score_items"] <= plan["fine_tune"]  # which is passed over once its checkpoint is kept


def test_plotting_code_only_redraws(built):
    with with_code(built.package / "stages/pruning/figures.py"):  # which its step imports relatively
        assert set(built.plan()) == {"pruning_figures", "write_report", "report"}
    with edited(built.package / "stages/attention/viewer.js", lambda code: code + b"//"):
        assert set(built.plan()) == {"build_viewer", "write_report", "report"}


def test_snakemakes_own_report_has_the_figures_and_their_captions(built, tmp_path):
    built.run("--report", tmp_path / "report.zip")
    shutil.unpack_archive(tmp_path / "report.zip", tmp_path)
    assert list(tmp_path.rglob("*.png"))


def test_the_workflow_passes_snakemakes_lint(built):
    assert "good condition" in built.run("--lint").stdout


def test_a_mistyped_target_is_refused_before_any_work(built):
    done = built.run("results/scores/winogrand/tiny-neo/k0.csv", check=False)
    assert done.returncode
    assert "Did you mean 'winogrande'?" in done.stdout
    assert "Traceback" not in done.stdout


def test_a_failed_job_says_why_and_spoils_no_finished_result(built):
    broken = shutil.copytree(built.folder / "weights", built.folder / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    before = {path: path.read_bytes() for path in built.results.rglob("*.csv")}
    with built.configured(models=["broken"]):
        done = built.run("results/tables/accuracy.csv", check=False)
    assert done.returncode
    assert "Could not load broken" in done.stdout.rpartition("senselens: ")[2]
    assert "Traceback" not in done.stdout
    assert {path: path.read_bytes() for path in built.results.rglob("*.csv")} == before


def test_a_bad_model_leaves_the_others_their_report_and_the_run_fails(built):
    stages = {"stages": ["accuracy", "finetune"], "accuracy": {"tasks": [TASK], "reference": "broken"}}
    tunings = [{"model": [MODEL, "broken"], "task": TASK, "recipe": "short"}]
    with built.configured(models=["broken"], finetune=tunings, **stages):
        done = built.run(check=False)
    page = Page((built.results / "report.html").read_text())
    assert done.returncode and "Report: " in done.stdout and "Traceback" not in done.stdout
    assert all("broken" in text and "Could not load" in text for text in page.texts("#missing li"))
    assert page.texts("#missing li") and len(page.rows("summary")) == 2 and len(page.rows("finetune")) == 1
    with built.configured(stages=["accuracy"]):
        built.run()
    assert not Page((built.results / "report.html").read_text()).texts("#missing")
