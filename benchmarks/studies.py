"""What whole studies cost, start-up included. Each command works in a new folder that you name."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

import typer
import yaml

from timing import SENSELENS, run

ROOT = Path(__file__).resolve().parents[1]
STARTER_TASKS = [
    f"starter-{kind}{form}" for kind in ("choice", "blank", "yesno") for form in ("", "-letters")
]
RELEASE_1 = "a58d005"
COLD_START = "import transformers; transformers.AutoModelForCausalLM.from_pretrained('m0')"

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


@app.command()
def default_study(folder: Path) -> None:
    """Release 1's default study, run by release 1 and by this code. Download its models first."""
    folder.mkdir(parents=True)
    archive, released = folder.resolve() / "released.tar", folder.resolve() / "released"
    subprocess.run(["git", "archive", "--output", archive, RELEASE_1], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, released, filter="data")
    costs = []
    for name, workflow in (("today", ROOT), ("release 1", released)):
        (folder / name).mkdir()
        shutil.copy(released / "config.yaml", folder / name)
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", workflow / "Snakefile"]
        costs.append(cost := run(folder / name, *snakemake, "--cores=all"))
        print(
            f"{name}: {cost.seconds:.0f} s, with {cost.processor_seconds:.0f} s of processor time", flush=True
        )
    print(
        f"Today's share of the processor time: {costs[0].processor_seconds / costs[1].processor_seconds:.2f}"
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
