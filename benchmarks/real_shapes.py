"""Tokens a second through the prefix tree, against lm-eval on the same network and the same tokens.

The networks have random weights in the shapes of real models, so nothing is downloaded. Without a GPU they
are cut down, which shows only that the benchmark runs.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from lm_eval.models.huggingface import HFLM
from transformers import AutoConfig, AutoModelForCausalLM

from senselens.engines.engine import Request
from senselens.models.live import live_model
from senselens.models.spec import ModelSpec
from senselens.models.tiny import tiny_tokenizer
from senselens.scoring.scorer import LocalScorer, local_scorer
from timing import timed

HAS_GPU = torch.cuda.is_available()
LAYERS, NARROWER, ITEMS = (32, 1, 256) if HAS_GPU else (2, 4, 4)
BATCH_TOKENS = (8192, 32768) if HAS_GPU else (2048,)  # of lm-eval. The fastest counts.
SHOTS = {"None": (0, False), "Five for each item": (5, False), "Five, fixed": (5, True)}
SHAPES = {
    "SmolLM2 135M": AutoConfig.for_model(
        "llama",
        hidden_size=576,
        intermediate_size=1536,
        num_attention_heads=9,
        num_key_value_heads=3,
        num_hidden_layers=min(LAYERS, 30),
        vocab_size=49152,
    ),
    "GPT-Neo 2.7B": AutoConfig.for_model(
        "gpt_neo",
        hidden_size=2560 // NARROWER,
        num_heads=20,
        num_layers=LAYERS,
        attention_types=[[["global", "local"], LAYERS // 2]],
    ),
    "Llama 8B": AutoConfig.for_model(
        "llama",
        hidden_size=4096 // NARROWER,
        intermediate_size=14336 // NARROWER,
        num_attention_heads=32,
        num_key_value_heads=8,
        num_hidden_layers=LAYERS,
        vocab_size=128256 // NARROWER,
    ),
}


def random_requests(shots: int, are_fixed: bool) -> list[Request]:
    """Items of about HellaSwag's size: 30 to 80 tokens of context, and four choices of 10 to 40."""
    random = np.random.default_rng(0)

    def tokens(fewest: int, most: int) -> list[int]:
        return random.integers(30000, size=random.integers(fewest, most + 1)).tolist()

    examples = [tokens(80 * shots, 80 * shots) for _ in range(ITEMS)]
    contexts = [(examples[0] if are_fixed else own) + tokens(30, 80) for own in examples]
    return [Request(context + tokens(10, 40), len(context)) for context in contexts for _ in range(4)]


def with_tree(scorer: LocalScorer, requests: list[Request]) -> np.ndarray:
    return np.array([reply.score for reply in scorer.replies(requests)])


def with_lm_eval(rival: HFLM, requests: list[Request], batch_tokens: int) -> np.ndarray:
    """Outside `scorer.engine.running()`, the network is as transformers made it."""
    rival.batch_size_per_gpu = batch_tokens // max(len(x.tokens) for x in requests)
    pairs = [(None, x.tokens[: x.start], x.tokens[x.start :]) for x in requests]
    return np.array([score for score, _ in rival._loglikelihood_tokens(pairs, disable_tqdm=True)])


def measure(name: str, config: Any, dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    with torch.device("cuda" if HAS_GPU else "cpu"):
        network = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    scorer = local_scorer(live_model(network, tiny_tokenizer(), ModelSpec(name, "memory", name)))
    assert scorer.engine.attention, scorer.engine.route.padded_because
    rival = HFLM(network, tokenizer=tiny_tokenizer(), max_length=2048)
    for shots, drawing in SHOTS.items():
        requests = random_requests(*drawing)
        count = sum(len(request.tokens) for request in requests)
        with_tree(scorer, requests[:4])  # the first call chooses kernels
        ours, scores = timed(partial(with_tree, scorer, requests))
        with_lm_eval(rival, requests[:4], BATCH_TOKENS[0])
        tried = [timed(partial(with_lm_eval, rival, requests, size)) for size in BATCH_TOKENS]
        theirs, expected = min(tried, key=lambda trial: trial[0])
        speeds = f"{count / theirs:,.0f} | {count / ours:,.0f} | {theirs / ours:.1f}"
        print(f"| {name} | {shots} | {speeds} | {abs(scores - expected).max():.1e} |", flush=True)


def main() -> None:
    dtype = torch.bfloat16 if HAS_GPU else torch.float32
    print(f"{torch.cuda.get_device_name() if HAS_GPU else 'The CPU, with small networks'}, {dtype}\n")
    print("| Shape | Shots | lm-eval, tokens/s | senselens, tokens/s | Times faster | Score difference |")
    print("|---|---|---|---|---|---|")
    for name, config in SHAPES.items():
        measure(name, config, dtype)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
