"""No stale number and no lost checkpoint, whatever happens to a study's folder."""

import re
import shutil
import signal
import subprocess
import time

import psutil
import pytest
import yaml

from senselens.files import content_hash, read_csv
from small_study import command, copy_workflow, make_study, planned, snakemake, write_questions
from tiny_models import save_tiny

A_SCORES, B_SCORES = (f"results/scores/t/{model}/k0.csv" for model in "ab")
CHECKPOINT = "results/checkpoints/a+t+short"
TABLE = "results/tables/accuracy.csv"
MODELS = [{"name": "a", "path": "weights"}, {"name": "b", "path": "other"}]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "training.csv").write_text(
        "question,A,B,answer\n" + "".join(f"Is {n} odd?,yes,no,{'BA'[n % 2]}\n" for n in range(12))
    )
    save_tiny(folder / "other", "gpt2")
    make_study(
        folder,
        model="a",
        task="t",
        stages=["accuracy", "finetune"],
        models=MODELS,
        tasks=[{"name": "t", "eval": "questions.csv", "train": "training.csv"}, "starter-blank"],
    )
    snakemake(folder)
    return folder


@pytest.fixture
def study(finished, tmp_path):
    return copied(finished, tmp_path / "study")


def copied(folder, to):
    """As `cp -r` does it: every file gets a new modification time."""
    return shutil.copytree(folder, to, copy_function=shutil.copy)


def configure(folder, **changes):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def state_of(folder):
    return {path.name: (content_hash(path), path.stat().st_mtime_ns) for path in folder.iterdir()}


def command_of(folder, target):
    """The command that `snakemake -p` prints for a target."""
    output = snakemake(folder, target, "--dry-run", "--force", "-p").stdout
    return re.findall(r"^(?:Shell command: )?(.*launch\.py .*)$", output, re.MULTILINE)[-1]


def run_in_shell(folder, line):
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)


def test_a_copy_does_not_report_the_old_scores_of_a_model_that_was_left_out(study, tmp_path):
    write_questions(study / "questions.csv", count=9)
    configure(study, models=MODELS[:1])
    snakemake(study, TABLE)
    copy = copied(study, tmp_path / "copy")
    configure(copy, models=MODELS)
    snakemake(copy, TABLE)
    assert set(read_csv(copy / TABLE)["n"]) == {9}


def test_new_questions_are_noticed_without_snakemakes_records_or_triggers(study):
    shutil.rmtree(study / ".snakemake")
    assert not planned(study)
    write_questions(study / "questions.csv", count=9)
    assert planned(study, "--rerun-triggers", "mtime")["score_items"] == 3


def cut_short(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))


def overwrite_with_its_provenance(study):
    for ending in ("", ".provenance.json"):
        shutil.copy(study / f"{A_SCORES}{ending}", study / f"{B_SCORES}{ending}")


@pytest.mark.parametrize(
    ("damage", "named", "rescored"),
    [
        (lambda study: cut_short(study / B_SCORES), B_SCORES, 1),
        (lambda study: shutil.copy(study / A_SCORES, study / B_SCORES), B_SCORES, 1),
        (overwrite_with_its_provenance, B_SCORES, 1),
        (lambda study: cut_short(study / "results/items/t/eval.jsonl"), "results/items/t/eval.jsonl", 3),
    ],
    ids=["scores cut short", "another model's scores", "and their provenance", "items cut short"],
)
def test_a_damaged_result_is_refused_by_name_and_rebuilt(study, damage, named, rescored):
    line, before = command_of(study, TABLE), (study / TABLE).read_text()
    damage(study)
    refused = run_in_shell(study, line)
    assert refused.returncode and named in refused.stdout + refused.stderr
    assert (study / TABLE).read_text() == before
    assert planned(study)["score_items"] == rescored


def test_a_printed_command_runs_by_itself_and_has_help(study):
    line, before = command_of(study, B_SCORES), read_csv(study / B_SCORES)
    (study / B_SCORES).unlink()
    assert run_in_shell(study, line).returncode == 0
    assert list(read_csv(study / B_SCORES)["score"]) == pytest.approx(list(before["score"]), abs=1e-5)
    assert "--precision" in run_in_shell(study, f"{line} --help").stdout


def test_an_interrupted_retraining_keeps_the_checkpoint_and_leaves_no_process(study):
    before = state_of(study / CHECKPOINT)
    configure(study, recipes={"short": {"epochs": 5000, "batch_size": 2}})
    run = psutil.Popen(command("--cores=2"), cwd=study, start_new_session=True, stderr=subprocess.DEVNULL)
    while not any(study.glob("results/checkpoints/.resume/*/*/*/whole")):
        assert run.poll() is None
        time.sleep(0.05)
    processes = [run, *run.children(recursive=True)]
    for process in processes:  # Ctrl-C goes to all of a terminal's processes
        process.send_signal(signal.SIGINT)
    _, alive = psutil.wait_procs(processes, timeout=60)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert state_of(study / CHECKPOINT) == before
    configure(study, recipes={"short": {"epochs": 1, "batch_size": 2}})
    assert "so it is kept" in snakemake(study, CHECKPOINT).stdout


def test_edits_that_leave_the_training_alone_retrain_nothing(study, tmp_path):
    (study / "weights/eval_results.json").write_text("{}")
    before, workflow = state_of(study / CHECKPOINT), copy_workflow(tmp_path / "checkout")
    questions = study / "questions.csv"
    questions.write_text(questions.read_text().replace("after 3", "after  3"))
    configure(
        study, tasks=[{"name": "t", "eval": "./questions.csv", "train": "./training.csv"}, "starter-blank"]
    )
    source = workflow / "workflow_scripts/senselens/stages/finetune/trainer.py"
    source.write_text(source.read_text().replace("Lower learning_rate.", "Use a lower learning_rate."))
    assert "so it is kept" in snakemake(study, CHECKPOINT, workflow=workflow).stdout
    assert state_of(study / CHECKPOINT) == before


def test_a_dropped_stages_tables_and_an_earlier_report_are_set_aside(study):
    results = study / "results"
    configure(study, stages=["accuracy"])
    snakemake(study)
    assert not (results / "tables/finetune.csv").exists()
    assert (results / "outdated/tables/finetune.csv").exists()
    write_questions(study / "questions.csv", count=9)
    assert "report.html" in snakemake(study, A_SCORES).stdout
    assert not (results / "report.html").exists() and not (study / TABLE).exists()
    assert (results / "outdated/report.html").exists()


def edit(workflow, module, old, new):
    source = workflow / "workflow_scripts/senselens" / module
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def started(done):
    """The rules of the jobs that a run has started."""
    return re.findall(r"^(?:local)?rule (\w+):$", done.stdout, re.MULTILINE)


def test_reworded_messages_start_no_scoring_job_but_new_weights_and_force_do(study, tmp_path):
    workflow = copy_workflow(tmp_path / "checkout")
    edit(workflow, "errors.py", "Did you mean", "Do you mean")
    edit(workflow, "scoring/scorer.py", "Check its weights", "Look at its weights")
    edit(workflow, "files/sheets/tables.py", "is not a kind of file", "is no kind of file")
    edit(workflow, "models/fetch.py", "has no tokenizer. Name", "lacks a tokenizer. Name")
    kept = [study / CHECKPOINT, study / "results/scores/t/a+t+short"]
    before, earlier_scores = list(map(state_of, kept)), read_csv(study / B_SCORES)
    save_tiny(study / "other", "gpt2", seed=1)
    rules = started(snakemake(study, TABLE, "--forcerun", A_SCORES, workflow=workflow))
    assert {"make_items", "fetch_model", "fine_tune", "accuracy_tables"} <= set(rules)
    assert list(map(state_of, kept)) == before
    assert rules.count("score_items") == 2  # `a`, which is forced, and `b`
    assert "Computed 0 requests" in (study / "logs/scores/t/a/k0.log").read_text()
    assert not read_csv(study / B_SCORES).equals(earlier_scores)
    assert not planned(study, TABLE, workflow=workflow)


def test_a_raised_protocol_gives_changed_numbers_with_the_cache_on(study, tmp_path):
    before, workflow = read_csv(study / B_SCORES)["score"], copy_workflow(tmp_path / "checkout")
    assert list(study.glob("results/cache/*/*.parquet"))
    edit(workflow, "engines/tally.py", "scores=self.scores.float()", "scores=self.scores.float() - 0.001")
    edit(workflow, "scoring/scoring_protocol.py", "SCORING_PROTOCOL = ", "SCORING_PROTOCOL = 1 + ")
    snakemake(study, B_SCORES, workflow=workflow)
    assert list(read_csv(study / B_SCORES)["score"]) == pytest.approx(list(before - 0.001), abs=1e-4)
