"""Model time of senselens beside lm-eval's, on the same requests and in one process.

Both are timed from text to scores, with the model already loaded. A GPU is used if there is one. Without
--data-dir, the data sets come from the hub, or from copies under their hub names in this folder.

`--model tiny-qwen3.5` and `--model tiny-lfm2` make a random hybrid model, with a tokenizer of 1,500 tokens.
"""

import logging
import statistics
import sys
import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import transformers
import typer
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from numpy.typing import NDArray

import senselens
from senselens.api import Model, Task
from senselens.scoring.prompts import render
from senselens.tasks.catalogue import BENCHMARKS
from senselens.workflow.process import speed_up_process
from timing import timed

TASKS = ["piqa", "winogrande", "hellaswag", "storycloze", "boolq", "openbookqa"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TINY = {
    **{"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 4, "max_position_embeddings": 4096},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 1500},
    **{"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None, "initializer_range": 0.1},
}
# As in the published models, three of four layers have no attention.
HYBRIDS: dict[str, dict[str, Any]] = {
    "tiny-qwen3.5": {
        **{"model_type": "qwen3_5_text", "layer_types": ["linear_attention"] * 3 + ["full_attention"]},
        **{"head_dim": 16, "linear_key_head_dim": 16, "linear_value_head_dim": 16},
        **{"linear_num_key_heads": 4, "linear_num_value_heads": 4},
    },
    "tiny-lfm2": {"model_type": "lfm2", "layer_types": ["conv", "conv", "full_attention", "conv"]},
}


def save_hybrid(name: str, folder: str, texts: list[str]) -> str:
    """Save a random model, with a tokenizer that is trained on these texts, and return its folder."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**TINY, **HYBRIDS[name])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=4096)
    tokenizer.train_new_from_iterator(texts, config.vocab_size, show_progress=False).save_pretrained(folder)
    return folder


@cache
def task_files() -> TaskManager:
    return TaskManager()


def their_requests(name: str, task: Task, shots: int, is_theirs: bool) -> list[Instance]:
    """From lm-eval's own task file. It has none for fixed shots or OLMES, so there it gets our prompts."""
    if not is_theirs or name not in BENCHMARKS:
        return [
            Instance("loglikelihood", {}, prompt[:2], 0) for item in task.items for prompt in render(item)
        ]
    (own,) = task_files().load([BENCHMARKS[name].lm_eval])["tasks"].values()
    own.set_config("num_fewshot", shots)
    own.set_fewshot_seed(1234)
    own.build_all_requests(limit=len(task.items))
    return own.instances


def theirs(model: HFLM, requests: list[Instance], batch_size: int) -> NDArray:
    model.batch_size_per_gpu = batch_size
    return np.array([score for score, _ in model.loglikelihood(requests, disable_tqdm=True)])


def ours(model: Model, task: Task) -> NDArray:
    return np.concatenate([scored.scores for scored in model.scorer.score(task.items)])


def answers(scores: NDArray, task: Task) -> NDArray:
    ends = np.cumsum([len(item.options) for item in task.items])
    return np.array([item.argmax() for item in np.split(scores, ends[:-1])])


def main(
    data_dir: Path | None = None,
    model: str = "EleutherAI/gpt-neo-125m",
    tasks: Annotated[list[str], typer.Option("--task")] = TASKS,
    items: int = 50,
    shots: int = 0,
    fixed: Annotated[bool, typer.Option(help="Give all items one set of shots.")] = False,
    batch_sizes: Annotated[list[int] | None, typer.Option("--batch-size")] = None,
    bfloat16: Annotated[bool, typer.Option(help="Also time both tools in bfloat16.")] = False,
) -> None:
    logging.disable(logging.WARNING)
    sizes = batch_sizes or ([1, 4, 16] if DEVICE == "cpu" else [16, 64, 256])
    precisions = ["float32", "bfloat16"] if bfloat16 else ["float32"]
    loaded = {
        name: senselens.load_task(
            name, data_dir=data_dir, limit=items, shots=shots, shot_draw="fixed" if fixed else "per-item"
        )
        for name in tasks
    }
    source, scratch = model, tempfile.TemporaryDirectory()
    if model in HYBRIDS:
        texts = [item.prompt + " ".join(item.options) for task in loaded.values() for item in task.items]
        source = save_hybrid(model, scratch.name, texts)
    scorers = {name: senselens.load_model(source, precision=name) for name in precisions}  # type: ignore[arg-type]
    rivals = {name: HFLM(source, dtype=name, device=DEVICE) for name in precisions}
    warm_up = senselens.load_task("starter-choice", limit=4)
    for name in precisions:
        ours(scorers[name], warm_up)
        theirs(rivals[name], their_requests("", warm_up, 0, False), sizes[0])
    print(f"{model}, {items} items, {shots} shots, {DEVICE}, {torch.get_num_threads()} threads")
    print(f"Path: {scorers['float32'].scorer.provenance['path']}\n")
    print("| Task | Tool | Seconds | Speed-up over lm-eval float32 | Score difference | Answers changed |")
    print("|---|---|---|---|---|---|")
    ratios: dict[str, list[float]] = {}
    all_runs: dict[str, dict[str, tuple[float, NDArray, str]]] = {name: {} for name in tasks}
    for (name, task), precision in product(loaded.items(), precisions):
        requests = their_requests(name, task, shots, not fixed and not data_dir)
        tried = {size: timed(partial(theirs, rivals[precision], requests, size)) for size in sizes}
        best = min(tried, key=lambda size: tried[size][0])
        all_runs[name][f"lm-eval {precision}"] = (*tried[best], f", batch size {best}")
        print(f"lm-eval has scored {name}", file=sys.stderr)
    speed_up_process()  # as senselens's own commands do, and lm-eval's does not
    for name, task in loaded.items():
        runs = all_runs[name]
        for precision in precisions:
            runs[f"senselens {precision}"] = (*timed(partial(ours, scorers[precision], task)), "")
        reference_seconds, reference, _ = runs["lm-eval float32"]
        for tool, (seconds, scores, note) in runs.items():
            ratios.setdefault(tool, []).append(reference_seconds / seconds)
            changed = (answers(scores, task) != answers(reference, task)).sum()
            figures = (
                f"{seconds:.1f} | {ratios[tool][-1]:.2f} | {abs(scores - reference).max():.1e} | {changed}"
            )
            print(f"| {name} | {tool}{note} | {figures} |", flush=True)
    for tool, found in ratios.items():
        print(f"| geometric mean | {tool} | | {statistics.geometric_mean(found):.2f} | | |")


if __name__ == "__main__":
    typer.run(main)
