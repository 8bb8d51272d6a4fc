"""Greedy decoding: after a prefix tree where the network can take one, and else by transformers.

transformers' `generate` keeps a finished answer in its batch, and cannot share shots between rows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, StoppingCriteriaList

from senselens.engines.engine import Request
from senselens.engines.prefix_tree import logit_slices
from senselens.engines.transfers import to_device
from senselens.engines.tree import grow, shared_length
from senselens.engines.tree_attention import KeysAndValues, TreeAttention, attention_weights
from senselens.engines.written import Written, finished, likeliest
from senselens.models.model import Model
from senselens.models.overrides import overridden


class StepAttention(TreeAttention):
    """Attention for one new token of each answer, over the keys and values that the prompts' tree left.

    What all prompts start with is held once. The rest has a row for each answer, padded on the left.
    """

    def __init__(
        self, recorded: KeysAndValues, paths: Sequence[list[int]], room: int, device: torch.device
    ) -> None:
        """Copy the prompts' keys and values. `paths` has each one's nodes, and `room` tokens may be added."""
        super().__init__()
        self.shared_length = shared_length(paths)
        rests = [path[self.shared_length :] for path in paths]
        self.column = max(map(len, rests))  # where the next keys go
        nodes = torch.tensor([[0] * (self.column - len(rest)) + rest for rest in rests], dtype=torch.long)
        # These positions are those of the new tokens.
        nodes, self.positions = to_device((nodes, torch.tensor(list(map(len, paths)))), device)
        self.shared: dict[nn.Module, list[Tensor]] = {}  # [head, token, width]
        self.by_row: dict[nn.Module, list[Tensor]] = {}  # [row, head, token, width]
        for layer in list(recorded):
            for states in map(torch.cat, zip(*recorded.pop(layer), strict=True)):  # keys, and then values
                nodes = nodes.to(states.device)
                by_row = states.new_empty(len(paths), states.shape[1], self.column + room, states.shape[2])
                by_row[:, :, : self.column] = states[nodes].transpose(1, 2)
                shared = (
                    states[: self.shared_length].transpose(0, 1).clone(memory_format=torch.contiguous_format)
                )
                self.by_row.setdefault(layer, []).append(by_row)
                self.shared.setdefault(layer, []).append(shared)

    def mask(self, window: int | None, device: torch.device) -> Tensor:
        """Return [row, 1, 1, key], for the shared keys and then the row's own."""
        if (window, device) not in self.tensors:
            positions = self.positions.to(device)[:, None]
            in_row = positions - torch.arange(self.column, -1, -1, device=device)
            shared = torch.arange(self.shared_length, device=device).expand(len(in_row), -1)
            is_key = torch.cat([shared >= 0, in_row >= self.shared_length], 1)
            seen = is_key & (positions - torch.cat([shared, in_row], 1) < (window or torch.inf))
            self.tensors[window, device] = (torch.where(seen, 0.0, -torch.inf)[:, None, None],)
        return self.tensors[window, device][0]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, window: int | None, **options: Any
    ) -> Tensor:
        """Add the new keys and values, and return the attention's output [1, row, head, width].

        The query, key and value are each [1, head, row, width].
        """
        heads, rows = key.shape[1:3]
        keys, values = (states[:rows, :, : self.column + 1] for states in self.by_row[layer])
        keys[:, :, -1], values[:, :, -1] = key[0].transpose(0, 1), value[0].transpose(0, 1)
        shared_keys, shared_values = self.shared[layer]
        query = query[0].transpose(0, 1).unflatten(1, (heads, -1))  # [row, head of keys, group, width]
        scores = torch.cat([torch.einsum("rhgw,htw->rhgt", query, shared_keys), query @ keys.mT], -1)
        weights = attention_weights(scores, query.shape[-1], self.mask(window, key.device), **options)
        on_shared, on_row = weights.to(values.dtype).split([self.shared_length, self.column + 1], -1)
        mixed = torch.einsum("rhgt,htw->rhgw", on_shared, shared_values) + on_row @ values
        return mixed.flatten(1, 2)[None].contiguous()

    def advance(self, unfinished: list[int]) -> None:
        """Go on with the `unfinished` rows, each of which keeps its place or takes a finished row's."""
        self.column, self.positions = self.column + 1, self.positions + 1
        self.tensors.clear()
        if moves := [(place, row) for place, row in enumerate(unfinished) if place != row]:
            places_and_rows = torch.tensor(moves).T
            states = (by_row[:, :, : self.column] for pair in self.by_row.values() for by_row in pair)
            for tensor in (self.positions, *states):
                places, rows = places_and_rows = places_and_rows.to(tensor.device)
                tensor[places] = tensor[rows]
        self.positions = self.positions[: len(unfinished)]


def step_attention(
    model: Model, recorded: KeysAndValues, requests: Sequence[Request], room: int
) -> StepAttention:
    """Return the attention that decodes these requests, with room for `room` more tokens.

    `recorded` is of the tree that scored these requests. Decoding reads each prompt's last token again.
    """
    tree = grow([request.tokens[:-1] for request in requests], [0] * len(requests))
    paths = [path[: request.start - 1].tolist() for path, request in zip(tree.tails, requests, strict=True)]
    return StepAttention(recorded, paths, room, model.device)


def next_logits(model: Model, attention: StepAttention, tokens: list[int]) -> Tensor:
    """Return [row, vocabulary], after one more token for each row. The attention's overrides must apply."""
    states = model.body(
        input_ids=torch.tensor([tokens], device=model.device),
        position_ids=attention.positions[None],
        attention_mask=torch.zeros(1, 1, 1, 1, device=model.device),
        use_cache=False,
    ).last_hidden_state[0]
    return torch.cat([*logit_slices(model, states)], -1)


def after_tree(model: Model, recorded: KeysAndValues, requests: Sequence[Request]) -> list[Written]:
    """Return each request's answer. `recorded` holds the keys and values of the tree that scored them."""
    writings = [request.writing for request in requests if request.writing]
    attention = step_attention(model, recorded, requests, max(writing.limit for writing in writings))
    tokens = [[request.tokens[request.start - 1]] for request in requests]
    active, answers = list(range(len(requests))), dict[int, Written]()
    with model.running(), overridden(attention.overrides(model.network)):
        while active:
            logits = next_logits(model, attention, [tokens[at][-1] for at in active])
            for at, token in zip(active, likeliest(model, logits), strict=True):
                tokens[at].append(token)
                if answer := finished(model, tokens[at][1:], writings[at]):
                    answers[at] = answer
            going = [row for row, at in enumerate(active) if at not in answers]
            unfinished = [going.pop() if active[row] in answers else row for row in range(len(going))]
            attention.advance(unfinished)
            active = [active[row] for row in unfinished]
    return [answers[at] for at in range(len(requests))]


def by_transformers(model: Model, request: Request) -> Written:
    """Return one answer from `generate`. It has no batch, because padding changes some networks' answers.

    A model's own settings, such as a repetition penalty, are set aside, since they are not greedy decoding.
    """
    assert request.writing
    writing, prompt = request.writing, torch.tensor([request.tokens[: request.start]], device=model.device)
    ends = model.end_tokens
    greedy = GenerationConfig(max_new_tokens=writing.limit, eos_token_id=ends or None, pad_token_id=0)

    def is_over(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        answer = finished(model, tokens[0, request.start :].tolist(), writing)
        return torch.tensor([answer is not None], device=tokens.device)

    with model.running(), overridden([(model.network, "generation_config", greedy)]):
        tokens = model.network.generate(
            prompt, attention_mask=torch.ones_like(prompt), stopping_criteria=StoppingCriteriaList([is_over])
        )
    answer = finished(model, tokens[0, request.start :].tolist(), writing)
    assert answer
    return answer


def by_forward_passes(model: Model, request: Request) -> Written:
    """Return one answer, reading the whole text again for each token. That is slow, but needs no cache."""
    assert request.writing
    tokens, answer = request.tokens[: request.start], None
    with model.running():
        while answer is None:
            inputs = torch.tensor([tokens], device=model.device)
            output = model.network(input_ids=inputs, attention_mask=torch.ones_like(inputs), use_cache=False)
            tokens += likeliest(model, output.logits[:, -1])
            answer = finished(model, tokens[request.start :], request.writing)
    return answer


def batches(requests: Sequence[Request], token_bytes: int, memory: int) -> Iterator[list[Request]]:
    """Group requests of like length, so that the keys and values of each batch take about `memory` bytes."""
    ordered = sorted(requests, key=lambda request: -request.start)
    shared = shared_length([request.tokens[: request.start - 1] for request in requests])
    while ordered:
        row_bytes = token_bytes * (ordered[0].reach - shared)
        count = math.ceil(len(ordered) / math.ceil(len(ordered) * row_bytes / memory))  # in even batches
        yield ordered[:count]
        ordered = ordered[count:]
