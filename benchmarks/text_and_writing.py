"""The processor time of held-out text and of GSM8K beside lm-eval's, and what much text costs."""

import json
import logging
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import typer

import senselens
from senselens.engines.engine import Reply
from senselens.files import write_jsonl
from senselens.scoring.prompts import render
from senselens.tasks.spec import ShotDraw
from timing import run

app = typer.Typer(help=__doc__, add_completion=False)
BatchSizes = Annotated[list[int], typer.Option("--batch-size", help="Of lm-eval. Repeat it to try several.")]


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def beside_lm_eval(name: str, task: Any, kind: str, arguments: list[Any], batch_sizes: list[int]) -> None:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    logging.disable(logging.WARNING)
    model = senselens.load_model(name)
    ours, scores = seconds(partial(senselens.score, model, task))
    print(f"senselens: {ours:.1f} s", flush=True)
    requests = [Instance(kind, {}, own, 0) for own in arguments]
    for size in batch_sizes:
        rival = HFLM(model.resolved.folder, dtype="float32", device="cpu", batch_size=size)
        theirs, replies = seconds(partial(getattr(rival, kind), requests, disable_tqdm=True))
        print(
            f"lm-eval at batch size {size}: {theirs:.1f} s, or {theirs / ours:.2f} times as long", flush=True
        )
        if "written" in scores:
            print(f"lm-eval differs in {(scores['written'].map(json.loads) != replies).sum()} answers")


@app.command()
def text(
    data_dir: Path,
    model: str = "EleutherAI/pythia-70m",
    documents: int = 2,
    batch_sizes: BatchSizes = [1, 4],  # noqa: B006
) -> None:
    """The first pages of WikiText."""
    task = senselens.load_task("wikitext", data_dir=data_dir, limit=documents)
    pages = [(x.document.text.read(),) for x in task.items if x.document and not x.document.start]
    beside_lm_eval(model, task, "loglikelihood_rolling", pages, batch_sizes)


@app.command()
def gsm8k(
    data_dir: Path,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    items: int = 16,
    shot_draw: ShotDraw = "per-item",
    batch_sizes: BatchSizes = [1, 4, 16],  # noqa: B006
) -> None:
    """With five shots. senselens also scores the right answers, which lm-eval does not."""
    task = senselens.load_task("gsm8k", data_dir=data_dir, limit=items, shot_draw=shot_draw)
    asked = [(render(x)[0].context, {"until": list(x.writing.stops)}) for x in task.items if x.writing]
    beside_lm_eval(model, task, "generate_until", asked, batch_sizes)


@app.command()
def memory(folder: Path, data_dir: Path, model: str = "EleutherAI/pythia-70m") -> None:
    """The peak memory on 12 pages of WikiText and on ten times as much, as documents and as one long file."""
    items = senselens.load_task("wikitext", data_dir=data_dir, limit=12).items
    pages = [item.document.read() for item in items if item.document]
    for times in (1, 10):
        texts = [f"{number} {page}" for number in range(times) for page in pages]
        write_jsonl(folder / f"{times}.jsonl", ({"text": text} for text in texts))
        (folder / f"{times}.txt").write_text("".join(texts), encoding="utf-8")
        for name in (f"{times}.jsonl", f"{times}.txt"):
            code = f"import senselens as s; s.score(s.load_model({model!r}), s.load_task(text={name!r}))"
            peak = run(folder, sys.executable, "-c", code).peak_gigabytes
            print(f"{name}, of {(folder / name).stat().st_size / 1e6:.1f} MB: {peak:.3f} GB", flush=True)


@app.command(hidden=True)
def draw_sample(path: Path) -> None:
    print(f"20 are drawn in {seconds(partial(senselens.load_task, text=path, sample=20))[0]:.1f} s")


@app.command(hidden=True)
def host_work(path: Path, tokenizer: str) -> None:
    """Score a file with an engine that answers at once, so that only the host's work is timed."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    loaded = AutoTokenizer.from_pretrained(tokenizer)
    network = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=len(loaded)))
    model, calls = senselens.load_model(network, tokenizer=loaded), []

    def replies(engine: Any, requests: list[Any], heads_off: Any = ()) -> list[Reply]:
        calls.append(time.process_time())
        return [Reply(-1.0, False)] * len(requests)

    with patch.object(type(model.scorer.engine), "replies", replies):
        started = time.process_time()
        total, _ = seconds(lambda: senselens.score(model, senselens.load_task(text=path)))
    print(f"the model is reached in {calls[0] - started:.1f} s, and the host's work takes {total:.1f} s")


@app.command()
def large(folder: Path, data_dir: Path, tokenizer: str = "openai-community/gpt2") -> None:
    """A sample of a million short documents, all of 100,000, and one line of 29 MB in several forms."""
    items = senselens.load_task("wikitext", data_dir=data_dir).items
    words, draw = [word for x in items if x.document for word in x.document.read().split()], random.Random(0)
    for name, count in ("million.jsonl", 10**6), ("short.jsonl", 10**5):
        write_jsonl(folder / name, ({"text": " ".join(draw.choices(words, k=14))} for _ in range(count)))
    chinese = "".join(chr(0x4E00 + draw.randrange(3000)) for _ in range(100_000))
    for name, part in ("prose.txt", " ".join(words)), ("chinese.txt", chinese), ("letter.txt", "a"):
        (folder / name).write_bytes(part.encode() * (29_000_000 // len(part.encode())))
    write_jsonl(folder / "prose.jsonl", [{"text": (folder / "prose.txt").read_text(encoding="utf-8")}])
    scored = ("short.jsonl", "prose.txt", "prose.jsonl", "chinese.txt", "letter.txt")
    for command, name, *more in [
        ("draw-sample", "million.jsonl"),
        *(("host-work", x, tokenizer) for x in scored),
    ]:
        peak = run(folder, sys.executable, Path(__file__).resolve(), command, name, *more).peak_gigabytes
        result = (folder / "output.log").read_text(encoding="utf-8").splitlines()[-1]
        print(f"{name}: {result}, with {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    app()
