"""The whole workflow on a training run: beside a real Trainer, after a bad checkpoint, and after a kill."""

import shutil
import signal
import subprocess
import time
from contextlib import chdir, contextmanager, suppress

import psutil
import pytest
import torch
import transformers
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import senselens
from senselens.errors import UserError
from senselens.files import read_csv, read_json
from senselens.files.disk_id import disk_id
from senselens.workflow.folder_lock import only_run_in_folder
from small_study import SENSELENS, planned, snakemake
from tiny_models import kept_model, make_tokenizer
from trainer_folder import TASK, Trainer

SUMMARY = "results/tables/summary.csv"
HELD = "results/history/run/*/held"


def write_config(folder, **more):
    config = {"models": [{"name": "run", "path": "out"}], "tasks": [TASK], "limit": 12, **more}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


@contextmanager
def started(folder, *arguments):
    with (folder / "said.txt").open("w") as said:
        command = [SENSELENS, "run", "--cores=2", *arguments]
        run = psutil.Popen(command, cwd=folder, stdout=said, stderr=subprocess.STDOUT)

    def wait_for(is_there):
        deadline = time.time() + 240  # only so that a fault cannot hang the tests
        while not is_there(text := (folder / "said.txt").read_text()):
            assert run.poll() is None and time.time() < deadline and "Traceback" not in text, text
            time.sleep(0.05)

    try:
        yield run, wait_for
    finally:
        with suppress(psutil.NoSuchProcess):
            run.kill()


def test_watching_a_real_trainer_gives_every_checkpoint_with_the_callbacks_figures(tmp_path):
    write_config(tmp_path, accuracy={"tensorboard": "board"})
    with started(tmp_path, "--watch") as (run, wait_for):
        wait_for(lambda said: "Waiting for" in said)

        class TakesItsTime(transformers.TrainerCallback):
            """A real run needs more than a second from one save to the next. It does not wait for a score."""

            def on_save(self, arguments, state, *_, **__):
                wait_for(lambda _: any(tmp_path.glob(f"results/history/run/{state.global_step}-*/held/*")))

        transformers.set_seed(0)
        rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(4, 300, (8, 12)).tolist()]
        settings = {"max_steps": 16, "save_steps": 4, "save_total_limit": 2, "per_device_train_batch_size": 2}
        trainer = transformers.Trainer(
            transformers.AutoModelForCausalLM.from_pretrained(kept_model("gpt2").folder),
            transformers.TrainingArguments(
                tmp_path / "out",
                learning_rate=0.01,
                use_cpu=True,
                report_to=[],
                disable_tqdm=True,
                **settings,
            ),
            train_dataset=rows,
            processing_class=make_tokenizer("gpt2"),
            callbacks=[senselens.EvaluationCallback([TASK], limit=12), TakesItsTime()],
        )
        trainer.train()
        trainer.save_model()
        wait_for(lambda said: "Waiting for" in said.partition("\nrun@16")[2])
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0
    logged = [
        (x["step"], x["eval_average"], x["eval_average_bits_per_byte"])
        for x in trainer.state.log_history
        if "eval_average" in x
    ]
    averages = read_csv(tmp_path / SUMMARY).query("task == 'average'")[["step", "value", "bits_per_byte"]]
    assert list(averages["step"]) == [4, 8, 12, 16]
    assert averages.to_numpy().ravel() == pytest.approx(sum(logged, ()), abs=1e-5)
    assert (tmp_path / "results/figures/accuracy/steps.png").exists()
    assert not list(tmp_path.glob(HELD))
    events = EventAccumulator(str(tmp_path / "board/senselens/run")).Reload().Scalars(f"{TASK}/bits_per_byte")
    assert [x.step for x in events] == [4, 8, 12, 16]
    assert [x.value for x in events] == pytest.approx(list(averages["bits_per_byte"]))


def test_history_stays_through_a_kill_and_through_checkpoints_that_are_not_a_number(tmp_path):
    write_config(tmp_path)
    trainer = Trainer(tmp_path / "out", logs=True)
    trainer.save_steps(100)
    with started(tmp_path) as (run, wait_for):
        wait_for(lambda _: any(tmp_path.glob("logs/models/*")))
        processes = [run, *run.children(recursive=True)]
        processes[1].suspend()  # Snakemake itself
        log = (tmp_path / "logs/snakemake.log").read_text()
        second = finished(tmp_path)
        assert second.returncode == 1 and "unlock" not in second.stdout
        assert f"Another run is at work in this folder (process {run.pid} on" in second.stdout
        assert (tmp_path / "logs/snakemake.log").read_text() == log
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    snakemake(tmp_path, SUMMARY)
    before = read_csv(tmp_path / SUMMARY)

    # A copy of the study learns where its own training folder is, though it has no job to run.
    copy = shutil.copytree(tmp_path, tmp_path.with_name("copy"))
    assert "Nothing to be done" in snakemake(copy, SUMMARY).stdout
    assert read_json(copy / "results/history/run/.folder.json")["disk_id"] == disk_id(copy / "out")

    trainer.delete(100)
    for step in (200, 300):
        trainer.save(f"checkpoint-{step}", step, drift=float("nan") if step == 200 else float("inf"))
    with started(tmp_path, "--watch") as (run, wait_for):
        wait_for(lambda said: "Waiting for" in said)
        assert (tmp_path / "said.txt").read_text().count("not a number") == 1
        with chdir(tmp_path), pytest.raises(UserError, match="Another run"), only_run_in_folder():
            pytest.fail("A watch keeps its folder while it waits.")
        assert list(read_csv(tmp_path / SUMMARY)["value"]) == list(before["value"])
        assert any(tmp_path.glob("results/history/run/200-*/held/*"))  # for another attempt
        assert "has been deleted" in (tmp_path / "results/report.html").read_text()
        assert "lack some of their scores" in (tmp_path / "said.txt").read_text()


def finished(folder, *arguments):
    command = [SENSELENS, "run", "--cores=2", *arguments]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_stop_ends_a_hung_snakemake_and_a_plain_run_scores_and_releases_what_was_held(tmp_path):
    write_config(tmp_path)
    trainer = Trainer(tmp_path / "out", logs=True)
    trainer.save_steps(100)
    with started(tmp_path, "--watch") as (run, wait_for):
        wait_for(lambda _: any(tmp_path.glob("logs/models/*")) and any(tmp_path.glob(f"{HELD}/[!.]*")))
        processes = run.children(recursive=True)
        processes[0].suspend()  # Snakemake itself
        run.terminate()
        try:
            assert run.wait(120) == 130  # The limit is only so that a fault cannot hang the tests.
            assert not [x for x in psutil.wait_procs(processes, 0)[1] if x.status() != psutil.STATUS_ZOMBIE]
        finally:
            with suppress(psutil.NoSuchProcess):
                processes[0].kill()

    trainer.delete(100)
    trainer.save("checkpoint-200", 200, drift=float("nan"))
    done = finished(tmp_path, "--fail-if-worse")
    assert done.returncode == 4, done.stdout
    assert f"Not judged: A job failed. run@200 on {TASK}: " in done.stdout
    assert set(read_csv(tmp_path / SUMMARY)["model"]) == {"run@100"}
    assert not list(tmp_path.glob(HELD))

    done = finished(tmp_path, "--fail-if-worse", f"results/items/{TASK}/eval.jsonl")
    assert done.returncode == 1 and "needs the report" in done.stdout  # and the one on disk does not count


def test_a_model_without_attention_is_skipped_and_the_report_says_why(tmp_path):
    config = {
        "stages": ["attention", "pruning", "probing"],
        "models": [{"name": "mamba", "path": kept_model("mamba").folder}],
        "tasks": ["kth-k1-s2"],
        "limit": 4,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    assert read_csv(tmp_path / "results/tables/pruning.csv").empty
    assert (
        "not every layer of this mamba model has attention heads"
        in (tmp_path / "results/report.html").read_text()
    )
    assert not planned(tmp_path)
