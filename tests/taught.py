"""A tiny model that has learnt some texts by heart, so that a test knows what it will write."""

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from tiny_models import GROUPED, SHAPE


def taught_network(tokenizer, lessons, **config):
    """Return a Llama that writes each continuation after its prompt. Both are lists of tokens."""
    settings = {**SHAPE, **GROUPED, "vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 2}
    rows = [torch.tensor(prompt + continuation) for prompt, continuation in lessons]
    targets = [torch.tensor([-100] * len(prompt) + continuation) for prompt, continuation in lessons]
    tokens, labels = pad_sequence(rows, True), pad_sequence(targets, True, -100)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings | config))
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(2000):
        logits = network(input_ids=tokens).logits[:, :-1].transpose(1, 2)
        losses = torch.nn.functional.cross_entropy(logits, labels[:, 1:], reduction="none")
        if losses.max() < 0.3:
            return network.eval()
        optimizer.zero_grad()
        (losses.sum() / (labels >= 0).sum()).backward()
        optimizer.step()
    raise AssertionError("The model did not learn its lessons.")
