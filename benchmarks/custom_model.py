"""CORE on a bare function, against the reference script with one forward pass for each item."""

import argparse
import runpy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import senselens
from senselens.tasks.catalogue import usual_metric
from timing import timed


class Counted:
    """Counts the calls of a function."""

    def __init__(self, function: Any) -> None:
        self.function, self.calls = function, 0

    def __call__(self, *arguments: Any) -> Any:
        self.calls += 1
        return self.function(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--limit", type=int, default=30, help="items of each task")
    options = parser.parse_args()
    network = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    count_right = runpy.run_path(str(options.shared / "core_reference.py"))["count_right"]

    function = Counted(lambda ids: network(ids).logits)
    bare_tokenizer = argparse.Namespace(encode=Counted(tokenizer.encode), decode=tokenizer.decode)
    load = partial(senselens.load_model, function, tokenizer=bare_tokenizer, bos=tokenizer.bos_token_id)
    preparing, (model, evaluate) = timed(
        lambda: (load(), senselens.Evaluator("core", data_dir=options.shared / "data", limit=options.limit))
    )
    print(f"{'':<24}{'seconds':>8}{'passes':>8}{'texts tokenised':>17}")
    for name in ("first call, with setup", "second call"):
        seconds, figures = timed(partial(evaluate, model))
        print(
            f"{name:<24}{seconds + preparing:8.1f}{function.calls:8}{bare_tokenizer.encode.calls:17}",
            flush=True,
        )
        preparing = function.calls = bare_tokenizer.encode.calls = 0

    passes, seconds, differing = [], 0.0, []
    with network.register_forward_pre_hook(lambda *_: passes.append(1)):
        for task in (task.spec for task in evaluate.tasks):
            short_name = task.name.removeprefix("core-")
            taken, (right, count) = timed(partial(count_right, network, tokenizer, short_name, options.limit))
            seconds += taken
            differing += [task.name] * (
                round(figures[f"eval_{task.name}_{usual_metric(task)}"] * count) != right
            )
    print(f"{'reference':<24}{seconds:8.1f}{len(passes):8}")
    print(
        f"Of {len(evaluate.tasks)} tasks, these have another count than the reference: {differing or 'none'}"
    )


if __name__ == "__main__":
    main()
