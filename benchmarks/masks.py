"""The host's work for the prefix tree's masks on CORE's BoolQ, at a GPU's sizes, in two checkouts.

    git worktree add ../earlier 1326a54
    python benchmarks/masks.py ../earlier --data-dir DATA

That commit made the masks on the host. Each checkout runs in its own process, on the same tokens of gpt2. The
device is torch's `meta`, which computes nothing, so no GPU is needed, and what remains is the host's part:
growing each tree, cutting it into chunks, and asking for each chunk's mask.
"""

import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

BUDGET, BLOCK_SIZE, KEY_MULTIPLE = 32768, 256, 16
GROUP = 256  # items in a tree
META = torch.empty(0, dtype=torch.bfloat16, device="meta")
Text = tuple[list[int], int]  # a request's tokens, and where its continuation starts


def make_masks(texts: list[Text]) -> int:
    """Ask for all masks of one tree, and return its number of tokens."""
    from senselens.engines.tree import grow
    from senselens.engines.tree_attention import TreeAttention

    tree: Any = grow([tokens[:-1] for tokens, _ in texts], [start - 1 for _, start in texts])
    attention: Any = TreeAttention()
    if hasattr(tree, "chunks"):  # in the earlier checkout
        for chunk in tree.chunks(BUDGET, BLOCK_SIZE, 0, 0):
            attention.enter(chunk)
            attention.block_tensors(None, META, 1)
        return len(tree.tokens)

    from senselens.engines.chunks import cut
    from senselens.engines.transfers import to_device

    chunks = list(cut(tree, np.concatenate(tree.tails), BUDGET, BLOCK_SIZE, KEY_MULTIPLE, 0, 0))
    for chunk in to_device(chunks, META.device):
        attention.enter(chunk, ())
        for blocks in filter(None, (chunk.blocks, chunk.wanted_blocks)):
            attention.block_tensors(blocks, None, META, 1)
    return len(tree.tokens)


def measure(groups: list[list[Text]]) -> tuple[int, float, int]:
    """Return the tokens, the processor's seconds, and the host's peak bytes for the first tree."""
    make_masks(groups[0][:2])  # which imports all that is needed
    started = time.process_time()
    tokens = sum(map(make_masks, groups))
    seconds = time.process_time() - started
    tracemalloc.start()  # which sees numpy's arrays
    make_masks(groups[0])
    return tokens, seconds, tracemalloc.get_traced_memory()[1]


def main(earlier: Path, data_dir: Path | None = None, items: int = GROUP) -> None:
    import senselens

    encoder = senselens.load_model("openai-community/gpt2").scorer.encoder
    task = senselens.load_task("core-boolq", data_dir=data_dir, limit=items)
    groups = [
        [
            request[:2]
            for item in task.items[first : first + GROUP]
            for request in encoder.encode(item).requests
        ]
        for first in range(0, len(task.items), GROUP)
    ]
    print("| Checkout | Tokens | Host's seconds | Tokens a second | Host's peak MB |\n|---|---|---|---|---|")
    times = []
    for name, checkout in (("earlier", earlier), ("this", Path(__file__).parents[1])):
        variables = os.environ | {"PYTHONPATH": str(checkout.resolve() / "workflow_scripts")}
        output = subprocess.check_output(
            [sys.executable, __file__, "--measure"], input=json.dumps(groups), text=True, env=variables
        )
        tokens, seconds, peak = json.loads(output)
        times.append(seconds)
        print(f"| {name} | {tokens:,} | {seconds:.2f} | {tokens / seconds:,.0f} | {peak / 1e6:,.0f} |")
    print(f"\nThis checkout takes {times[1] / times[0]:.3f} of the earlier one's time.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure(json.load(sys.stdin))))
    else:
        typer.run(main)
