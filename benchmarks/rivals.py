"""senselens's commands beside lm-eval's and llama.cpp's, on the same items.

A FOLDER must be new. The data sets come from the hub, or from copies under their hub names in this folder.
"""

import json
import logging
import runpy
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import typer
import yaml

import senselens
from cheap_run import cheap_checkpoints
from senselens.files import read_csv, read_json
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.tasks.catalogue import BENCHMARKS, SUITES
from senselens.workflow.process import speed_up_process
from timing import LM_EVAL, SENSELENS, run, timed

app = typer.Typer(help=__doc__, add_completion=False)


def their_tasks(names: Iterable[str]) -> list[str]:
    """lm-eval's own unchanged task files for these tasks."""
    return [str(BENCHMARKS[name].lm_eval) for name in names]


def save_checkpoints(folder: Path, model: str, count: int) -> list[Path]:
    """Copies of a model that differ a little, so that none can use another's cached scores."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = fetch(find_model(model)).folder
    network = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    paths = [folder.resolve() / f"checkpoint-{100 * step}" for step in range(1, count + 1)]
    for path in paths:
        next(network.parameters()).data *= 1.001
        network.save_pretrained(path)
        AutoTokenizer.from_pretrained(source).save_pretrained(path)
    return paths


def workplace(folder: Path) -> Path:
    """Make a folder. If this one holds copies of the hub's data sets, both tools find them there too."""
    folder.mkdir()
    for copy in {card.parents[1] for card in Path().glob("*/*/README.md")}:
        (folder / copy.name).symlink_to(copy.resolve())
    return folder


def with_lm_eval(checkpoint: Path, study: Path, *options: str) -> float:
    """Return lm-eval's seconds on the `pretraining` suite, and say how its scores differ from the study's."""
    names = dict(zip(SUITES["pretraining"], their_tasks(SUITES["pretraining"]), strict=True))
    place, model = workplace(study.with_name(checkpoint.name)), checkpoint.name.replace("checkpoint-", "run@")
    arguments = [f"--model_args=pretrained={checkpoint},dtype=float32", "--device=cpu", "--output_path=out"]
    seconds = run(place, LM_EVAL, *arguments, f"--tasks={','.join(names.values())}", *options).seconds
    results = read_json(next((place / "out").rglob("results*.json")))["results"]
    accuracy = read_csv(study / "results/tables/accuracy.csv")
    lines = accuracy[(accuracy["metric"] == "acc") & (accuracy["model"] == model)].itertuples()
    gaps = [abs(results[names[line.task]]["acc,none"] - line.value) for line in lines]
    differing = (
        f"{sum(gap > 1e-6 for gap in gaps)} of {len(gaps)} accuracies differ, by at most {max(gaps):.1e}"
    )
    print(f"lm-eval takes {seconds:.0f} s for {checkpoint.name}. {differing}.", flush=True)
    return seconds


@app.command()
def series(
    folder: Path, model: str = "distilgpt2", checkpoints: int = 4, items: int = 100, batch_size: int = 8
) -> None:
    """A training run on the `pretraining` suite, up to its report, against lm-eval on each checkpoint."""
    folder.mkdir(parents=True)
    paths, ours = save_checkpoints(folder / "run", model, checkpoints), {}
    for name, settings in {"default": {}, "bits": {"metric": "bits_per_byte"}}.items():
        config = {"models": [{"path": str(paths[0].parent)}], "tasks": "pretraining", "limit": items}
        (workplace(folder / name) / "config.yaml").write_text(yaml.safe_dump(config | {"accuracy": settings}))
        ours[name] = run(folder / name, SENSELENS, "run", "--cores=all").seconds
        print(f"senselens, {name}: {ours[name]:.0f} s", flush=True)
    options = [f"--limit={items}", f"--batch_size={batch_size}"]
    theirs = sum(with_lm_eval(path, folder / "default", *options) for path in paths)
    print({name: f"{theirs / seconds:.2f} times faster" for name, seconds in ours.items()})


@app.command()
def suite(folder: Path, batch_size: int = 64) -> None:
    """The whole `pretraining` suite on a very cheap model: its first checkpoint, and the next."""
    folder.mkdir(parents=True)
    study, run_folder = workplace(folder / "study"), folder.resolve() / "run"
    config = {"models": [{"path": str(run_folder)}], "tasks": "pretraining"}
    (study / "config.yaml").write_text(yaml.safe_dump(config))
    for checkpoint in islice(cheap_checkpoints(run_folder, None), 2):
        ours = run(study, SENSELENS, "run", "--cores=all").seconds
        theirs = with_lm_eval(checkpoint, study, f"--batch_size={batch_size}")
        print(f"senselens takes {ours:.0f} s, so it is {theirs / ours:.2f} times faster.", flush=True)


@app.command()
def core(reference: Path, data_dir: Path, model: str = "distilgpt2", items: int = 12) -> None:
    """The model time of CORE, against REFERENCE: a script whose `count_right` scores one item at a time."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    script, source = runpy.run_path(str(reference)), fetch(find_model(model)).folder
    plain = (
        AutoModelForCausalLM.from_pretrained(source, dtype="float32"),
        AutoTokenizer.from_pretrained(source),
    )
    names = [
        x
        for x, task in script["TASKS"].items()
        if (data_dir / "eval_bundle/eval_data" / task["file"]).exists()
    ]
    theirs = [timed(partial(script["count_right"], *plain, name, items))[0] for name in names]
    speed_up_process()
    scorer, ours = senselens.load_model(model).scorer, []
    for name, seconds in zip(names, theirs, strict=True):
        task = senselens.load_task(f"core-{name}", data_dir=data_dir, limit=items)
        ours.append(timed(partial(scorer.score, task.items))[0])
        print(f"{name}: {seconds:.1f} s against {ours[-1]:.1f} s", flush=True)
    print(f"{sum(theirs):.0f} s against {sum(ours):.0f} s: {sum(theirs) / sum(ours):.2f} times faster")


@app.command()
def lm_eval_model(model: str = "EleutherAI/gpt-neo-125m", items: int = 50, batch_size: int = 4) -> None:
    """The model time of lm-eval with `--model senselens`, against `--model hf`, on three tasks."""
    from lm_eval import simple_evaluate
    from lm_eval.models.huggingface import HFLM

    from senselens.integrations.lm_eval import PrefixTreeLM

    logging.disable(logging.WARNING)
    tasks = their_tasks(["piqa", "winogrande", "arc-easy"])
    seconds: list[float] = []

    def timing(answer: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def timed_answer(requests: Any) -> Any:
            taken, answers = timed(lambda: answer(requests))
            seconds.append(taken)
            return answers

        return timed_answer

    for kind in (HFLM, PrefixTreeLM):
        scorer = kind(model, dtype="float32", device="cpu", batch_size=batch_size)
        scorer.loglikelihood = timing(scorer.loglikelihood)
        found = simple_evaluate(scorer, tasks=tasks, limit=items)
        accuracies = {name: metrics["acc,none"] for name, metrics in found["results"].items()}
        print(f"{kind.__name__}: {seconds[-1]:.1f} s, {json.dumps(accuracies)}")
    print(f"{seconds[0] / seconds[1]:.1f} times faster")


@app.command()
def llama_cpp(
    folder: Path,
    data_dir: Path,
    program: Path,
    gguf: Path,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    items: int = 400,
    threads: int = 2,
) -> None:
    """HellaSwag with `senselens score`, against llama-perplexity (PROGRAM) on the model's GGUF file."""
    folder.mkdir(parents=True)
    asked = senselens.load_task("hellaswag", data_dir=data_dir, limit=items).items
    lines = [line for item in asked for line in (item.prompt, str(item.gold), *item.options)]
    (folder / "hellaswag.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    task = ["--task=hellaswag", f"--data-dir={data_dir.resolve()}", f"--limit={items}"]
    ours = run(
        folder / "senselens", SENSELENS, "score", f"--model={model}", *task, "--out=scores.csv"
    ).seconds
    options = ["--hellaswag", "--hellaswag-tasks", items, "--file", "../hellaswag.txt", "--threads", threads]
    theirs = run(folder / "llama.cpp", program.resolve(), "--model", gguf.resolve(), *options).seconds
    print(f"llama.cpp takes {theirs:.0f} s and senselens {ours:.0f} s: {theirs / ours:.2f} times faster")


if __name__ == "__main__":
    app()
