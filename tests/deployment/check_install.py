"""The package installed outside the checkout, from a wheel and from the last commit: `make test-install`.

Each job of the README's "Common jobs" also runs, from the wheel with its own libraries, in an empty folder.
That needs PyPI, the README's models from the Hugging Face hub, and the benchmarks in ../shared/data.

The commands are read from README.md. The folders and the sheet that they name are made here, with tiny
models. Only two things are changed in a command that names benchmarks: it gets `data_dir`, because the hub's
data sets cannot be downloaded on every machine, and a small `sample`.
"""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
import yaml

from senselens.files import read_csv, write_jsonl
from senselens.tasks.catalogue import SUITES
from small_study import ROOT
from tiny_models import save_tiny

SAMPLE = 20
# The training loop around the README's lines, of which the last stands inside the loop.
TRAINING_LOOP = """
import torch, transformers, senselens
net = transformers.AutoModelForCausalLM.from_pretrained("start")
tokenizer = transformers.AutoTokenizer.from_pretrained("start")
optimizer = torch.optim.AdamW(net.parameters())
{before_the_loop}
for step in (100, 200):
    tokens = torch.randint(4, 100, (2, 16))
    net(tokens, labels=tokens).loss.backward()
    optimizer.step()
    {in_the_loop}
"""


def readme_jobs(readme):
    """Return the text of each job in the README, by its bold title."""
    section = readme.read_text().partition("\n## Common jobs\n")[2].partition("\n## ")[0]
    _, *titles_and_texts = re.split(r"^\*\*(.+?)\.?\*\*", section, flags=re.MULTILINE)
    return dict(zip(titles_and_texts[::2], titles_and_texts[1::2], strict=True))


JOBS = readme_jobs(ROOT / "README.md")


@pytest.fixture(autouse=True)
def without_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True)
    (path,) = folder.glob("*.whl")
    return path


def install(folder, *arguments):
    """Make a new environment, install into it, and return the folder of its commands."""
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*pip, "install", *arguments], env=environment, check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The commands of an environment that has only the wheel and what it requires."""
    return install(tmp_path_factory.mktemp("env"), wheel)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_run_build_the_table_and_the_report(tmp_path, source, wheel):
    commands = install(tmp_path / "env", "--no-deps", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    python, senselens = commands / "python", commands / "senselens"
    # The libraries are borrowed. A folder named in a .pth file brings none of its own, so not the checkout.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    folder = tmp_path / "an empty folder"
    folder.mkdir()
    printed = subprocess.check_output(
        [python, "-c", "import senselens; print(senselens.__file__)"], cwd=folder
    )
    assert Path(printed.decode().strip()).is_relative_to(packages)
    subprocess.run([senselens, "init"], cwd=folder, check=True)
    small = ["models=tiny-neo", "tasks=starter-choice", "stages=accuracy"]
    subprocess.run([senselens, "run", "--config", *small], cwd=folder, check=True)
    assert set(read_csv(folder / "results/tables/accuracy.csv")["n"]) == {60}
    assert "tiny-neo" in (folder / "results/report.html").read_text()


def save_model(folder, seed):
    return save_tiny(folder, "gpt2", seed=seed, max_position_embeddings=1024)


def write_checkpoints(folder, _):
    for step in (100, 200):
        save_model(folder / f"out/checkpoint-{step}", seed=step)


def write_seeds(folder, _):
    for seed, run in enumerate(["old-s0", "old-s1", "new-s0", "new-s1"]):
        save_model(folder / "runs" / run, seed)


def write_network(folder, _):
    save_model(folder / "start", seed=0)


def write_logs(folder, _):
    """Let lm-eval itself write the logs. It is in the checkout's environment, and not in the wheel's."""
    import lm_eval
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    source = folder.with_name("for lm-eval")
    rows = [
        {"text": f"What comes after {row}?", "choices": ["ice", "rain"], "gold": row % 2} for row in range(20)
    ]
    write_jsonl(source / "quiz.jsonl", rows)
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(source / "quiz.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
    }
    (source / "quiz.yaml").write_text(yaml.safe_dump(task))
    tasks = TaskManager(include_path=str(source), include_defaults=False)
    for seed, name in enumerate(["old", "new"]):
        tracker = EvaluationTracker(output_path=str(folder / "logs" / name))
        model = f"pretrained={save_model(source / name, seed)}"
        results = lm_eval.simple_evaluate(
            "hf", model, ["quiz"], device="cpu", task_manager=tasks, evaluation_tracker=tracker
        )
        samples = results.pop("samples")
        tracker.save_results_aggregated(results=results, samples=samples)
        tracker.save_results_samples(task_name="quiz", samples=samples["quiz"])


def write_sheet(folder, job):
    """Write the sheet that the README shows as a table."""
    header, _, *rows = (line.strip("| ").split(" | ") for line in job.splitlines() if line.startswith("|"))
    pd.DataFrame(rows, columns=header).to_excel(folder / "questions.xlsx", index=False)


# By a word in a job's commands: what writes the files that it names, and the models of its results.
PREPARATIONS = {
    "HuggingFaceTB/SmolLM2-135M": (None, {"gpt2", "smollm2-135m"}),
    "models=out/": (write_checkpoints, {"out@100", "out@200"}),
    "senselens.Evaluator": (write_network, {"run@100", "run@200"}),
    "runs/old-s*": (write_seeds, {"old.s0", "old.s1", "new.s0", "new.s1"}),
    "logs/old": (write_logs, {"old", "new"}),
    "questions.xlsx": (write_sheet, {"gpt2"}),
}


def command_for(language, code, commands, data_dir):
    """Return the command that runs a block of the README's code, on a sample of the local benchmarks."""
    if language == "python":
        code = re.sub(r"sample=\d+", f"sample={SAMPLE}, data_dir={str(data_dir)!r}", code)
        before_the_loop, _, in_the_loop = code.strip().rpartition("\n")
        script = TRAINING_LOOP.format(before_the_loop=before_the_loop, in_the_loop=in_the_loop)
        return [commands / "python", "-c", script]
    assert code.startswith("senselens ") and code.count("\n") == 1
    line = f"{shlex.quote(str(commands))}/{code.strip()}"
    if any(f"tasks={suite}" in line for suite in SUITES):
        line = re.sub(r" sample=\d+", "", line) + f" sample={SAMPLE} data_dir={shlex.quote(str(data_dir))}"
    return ["sh", "-c", line]


def test_the_readme_has_as_many_jobs_as_are_prepared_here():
    assert len(JOBS) == len(PREPARATIONS)


@pytest.mark.parametrize("title", JOBS)
def test_a_job_of_the_readme_runs_as_written(title, installed, shared, tmp_path):
    folder = tmp_path / "an empty folder"
    folder.mkdir()
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", JOBS[title], re.DOTALL | re.MULTILINE)
    all_code = "".join(code for _, code in blocks)
    ((write_inputs, models),) = (value for word, value in PREPARATIONS.items() if word in all_code)
    if write_inputs:
        write_inputs(folder, JOBS[title])
    for language, code in blocks:
        command = command_for(language, code, installed, shared / "data")
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        assert done.returncode == 0 and "Traceback" not in done.stdout + done.stderr
    report = folder / "results/report.html"
    assert f"Report: {report}" in done.stdout and report.exists()
    accuracy = read_csv(folder / "results/tables/accuracy.csv")
    suite = next((tasks for name, tasks in SUITES.items() if re.search(rf'[="]{name}\b', all_code)), None)
    assert set(accuracy["model"]) == models and accuracy["value"].notna().any()
    assert set(accuracy["task"]) == set(suite or ["quiz" if write_inputs is write_logs else "questions"])
    assert len(models) == 1 or len(read_csv(folder / "results/tables/changes.csv"))
