"""What whole studies cost, start-up included. Each command works in a new folder that you name."""

import os
import sys
from itertools import islice
from pathlib import Path
from statistics import median

import typer
import yaml

from cheap_run import cheap_checkpoints
from senselens.tasks.catalogue import SUITES
from timing import SENSELENS, run

STARTER_TASKS = [
    f"starter-{kind}{form}" for kind in ("choice", "blank", "yesno") for form in ("", "-letters")
]
COLD_START = "import transformers; transformers.AutoModelForCausalLM.from_pretrained('m0')"
LOOP = """
import sys, pathlib, senselens
data_dir, items, *names = sys.argv[1:]
tasks = [senselens.load_task(name, data_dir=data_dir, limit=int(items)) for name in names]
for folder in pathlib.Path("run").iterdir():
    model = senselens.load_model(folder)
    for task in tasks:
        print(senselens.summarise(senselens.score(model, task)))
"""

app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def start_up(folder: Path, data_dir: Path | None = None) -> None:
    """Four tiny models on six tasks of 60 items, counted in cold starts of transformers.

    The tasks are the starter tasks in both formats or, with --data-dir, the paper's, whose items are longer.
    """
    from transformers import AutoModelForCausalLM, set_seed

    from senselens.models.tiny import tiny_config, tiny_tokenizer

    folder.mkdir(parents=True)
    names, tokenizer = [f"m{seed}" for seed in range(4)], tiny_tokenizer()
    for seed, name in enumerate(names):
        set_seed(seed)
        AutoModelForCausalLM.from_config(tiny_config(tokenizer)).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    config = {"stages": ["accuracy"], "models": [{"path": name} for name in names], "limit": 60}
    tasks = {"tasks": "paper", "data_dir": str(data_dir.resolve())} if data_dir else {"tasks": STARTER_TASKS}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | tasks))
    os.environ["HF_HUB_OFFLINE"] = "1"  # so that no cold start waits for the network
    cold = median(run(folder, sys.executable, "-c", COLD_START).seconds for _ in range(3))
    study = run(folder, SENSELENS, "run", "results/tables/accuracy.csv", "--cores=all").seconds
    print(
        f"A cold start takes {cold:.1f} s. The study takes {study:.1f} s, or {study / cold:.1f} cold starts."
    )


def write_study(folder: Path, data_dir: Path, tasks: str, items: int) -> None:
    """Write the config for the training run in `folder`/run."""
    folder.mkdir(parents=True)
    config = {
        "models": [{"path": "run"}],
        "tasks": tasks,
        "limit": items,
        "data_dir": str(data_dir.resolve()),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


@app.command()
def checkpoints(folder: Path, data_dir: Path, items: int = 100, count: int = 12) -> None:
    """A run of a cheap model up to its report, against a Python loop. Then ten times as many checkpoints."""
    seconds = {}
    for length in (count, 10 * count):
        study = folder / str(length)
        write_study(study, data_dir, "pretraining", items)
        list(islice(cheap_checkpoints(study / "run", data_dir), length))
        if length == count:
            loop = run(study, sys.executable, "-c", LOOP, data_dir.resolve(), items, *SUITES["pretraining"])
            print(f"The loop takes {loop.seconds:.1f} s for {count} checkpoints.", flush=True)
        seconds[length] = run(study, SENSELENS, "run", "--cores=all").seconds
        print(f"The workflow takes {seconds[length]:.1f} s for {length}.", flush=True)
    print(f"That is {seconds[count] / loop.seconds:.2f} times the loop's time.")
    print(f"Ten times the checkpoints take {seconds[10 * count] / seconds[count]:.1f} times as long.")
    next(islice(cheap_checkpoints(study / "run", data_dir), length, None))
    print(f"Adding one to {length} takes {run(study, SENSELENS, 'run', '--cores=all').seconds:.1f} s.")


@app.command()
def loads(folder: Path, data_dir: Path, items: int = 100) -> None:
    """How often a cheap model is loaded for CORE, when each job starts cold, as on a cluster or a GPU."""
    write_study(folder, data_dir, "core", items)
    next(cheap_checkpoints(folder / "run", data_dir))
    os.environ["SENSELENS_COLD_START"] = "1"
    seconds = run(folder, SENSELENS, "run", "--cores=all").seconds
    logs = [log.read_text(encoding="utf-8") for log in folder.glob("logs/scores/*/*/*.log")]
    print(
        f"{len(logs)} tasks took {sum(log.count('Opened run@') for log in logs)} loads, and {seconds:.0f} s."
    )


@app.command()
def memory(folder: Path, data_dir: Path, model: str = "EleutherAI/gpt-neo-125m", items: int = 100) -> None:
    """The peak memory of `senselens score` on PIQA, and on ten times as many items."""
    folder.mkdir(parents=True)
    for limit in (items, 10 * items):
        task = ["--task=piqa", f"--data-dir={data_dir.resolve()}", f"--limit={limit}"]
        cost = run(folder, SENSELENS, "score", f"--model={model}", *task, "--out=scores.csv")
        print(f"{limit} items: {cost.peak_gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    app()
