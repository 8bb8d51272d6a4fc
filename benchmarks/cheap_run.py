"""A training run whose model costs almost nothing. As on a GPU, all but the matrix products then decides."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import senselens

VOCABULARY, WIDTH = 1500, 8


def cheap_checkpoints(run: Path, data_dir: Path | None) -> Iterator[Path]:
    """Yield each checkpoint's folder, once it is saved. The model has one layer, and random weights."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, logging, set_seed

    logging.disable_progress_bar()
    texts = [item.prompt for item in senselens.load_task("hellaswag", data_dir=data_dir, limit=500).items]
    tokenizer = AutoTokenizer.from_pretrained("gpt2").train_new_from_iterator(
        texts, VOCABULARY, show_progress=False
    )
    shape = GPT2Config(
        vocab_size=len(tokenizer), n_embd=WIDTH, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    for step in count(1):
        set_seed(step)
        folder = run.resolve() / f"checkpoint-{step}"
        if not folder.exists():
            GPT2LMHeadModel(shape).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        yield folder
