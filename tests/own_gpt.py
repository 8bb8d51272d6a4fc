"""A small GPT in nanoGPT's style, a tokenizer of bytes, and plain forward passes to compare with."""

import math
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional

BOS = 256
VOCABULARY = 320  # padded beyond the tokenizer's 257
QUESTIONS = [
    {
        "question": f"What comes after {n}?",
        "A": str(n + 1 + n % 2),
        "B": f"{n + 2 - n % 2} or so",
        "answer": "AB"[n % 2],
    }
    for n in range(9)
]


class Bytes:
    """As a trainer's own tokenizer, it knows no padded token."""

    bos_id = BOS

    def __init__(self):
        self.encoded = 0

    def encode(self, text):
        self.encoded += 1
        return list(text.encode())

    def decode(self, tokens):
        return bytes(token for token in tokens if token != BOS).decode(errors="replace")


class Block(nn.Module):
    def __init__(self, width, dropout, is_causal):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), nn.Linear(width, width), nn.Dropout(dropout)
        )
        self.is_causal = is_causal

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal).transpose(
            1, 2
        ).flatten(2)
        return x + self.mlp(x)


class GPT(nn.Module):
    """Without targets, it gives the last position's logits only."""

    def __init__(self, seed=0, window=192, width=16, is_causal=True, vocabulary=VOCABULARY):
        super().__init__()
        torch.manual_seed(seed)
        self.config = SimpleNamespace(block_size=window)
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(window, width)
        self.blocks = nn.Sequential(*(Block(width, 0.1, is_causal) for _ in range(2)))
        self.head = nn.Linear(width, vocabulary)
        for name in ("tokens_seen", "calls", "rows_seen"):  # counters, as a mixture of experts has them
            self.register_buffer(name, torch.zeros(()))

    def forward(self, ids, targets=None):
        assert ids.shape[1] <= self.config.block_size, "the text is longer than the block"
        self.tokens_seen += ids.numel()
        self.calls = self.calls + 1
        self.rows_seen.data.add_(len(ids))
        x = self.blocks(self.tokens(ids) + self.positions(torch.arange(ids.shape[1])))
        if targets is None:
            return self.head(x[:, [-1]]), None
        logits = self.head(x)
        return logits, functional.cross_entropy(logits.flatten(0, 1), targets.view(-1))


def all_logits(net):
    return lambda ids: net(ids, ids)[0]


def train_step(net, optimizer):
    ids = torch.randint(97, 105, (4, 13))
    loss = net(ids[:, :-1].contiguous(), ids[:, 1:].contiguous())[1]
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


@torch.no_grad()
def log_probs(forward, tokens):
    """Each token's log-probability after those before it, and whether it is the likeliest."""
    predicted = forward(torch.tensor([tokens]))[0, :-1].double().log_softmax(-1)
    targets = torch.tensor(tokens[1:])
    return predicted[range(len(targets)), targets], predicted.argmax(-1) == targets


def plain_score(forward, encode, context, continuation):
    start = len(encode(context))
    return log_probs(forward, encode(context + continuation))[0][start - 1 :].sum().item()


@torch.no_grad()
def plain_nats(forward, tokens, window):
    """The loss on a document after its start token, in lm-eval's windows."""
    nats, count = 0.0, len(tokens) - 1
    for first in range(0, count, window):
        end = min(first + window, count)
        read = tokens[max(0, end - window) : end]
        predicted = forward(torch.tensor([read]))[0, first - end :].log_softmax(-1)
        nats -= predicted[range(end - first), tokens[first + 1 : end + 1]].sum().item()
    return nats


@torch.no_grad()
def plain_greedy(forward, tokens, count, end):
    written = []
    while (
        len(written) < count
        and (token := int(forward(torch.tensor([tokens + written]))[0, -1].argmax())) != end
    ):
        written.append(token)
    return written


def plain_bits_per_byte(net):
    """The mean over the right answers of QUESTIONS."""
    was_training, bits = net.training, []
    for row in QUESTIONS:
        answer = " " + row[row["answer"]]
        score = plain_score(
            all_logits(net.eval()), Bytes().encode, f"Question: {row['question']}\nAnswer:", answer
        )
        bits.append(-score / math.log(2) / len(answer))
    net.train(was_training)
    return sum(bits) / len(bits)
