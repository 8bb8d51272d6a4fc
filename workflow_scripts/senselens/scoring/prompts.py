"""From an item and its few-shot examples to text. Scoring, training, attention and servers all use this."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.spec import ModelSpec


class Prompt(NamedTuple):
    """The text for one choice. The model reads `context`, and `continuation` is scored."""

    context: str
    continuation: str
    item_start: int = 0  # the character of `context` at which the item itself starts, after the shots


@dataclass(frozen=True)
class Chat:
    """A model's chat template, applied as lm-eval applies it."""

    tokenizer: Any
    system: str | None

    def apply(self, turns: Sequence[tuple[str, str]]) -> str:
        messages = [{"role": role, "content": text} for role, text in turns]
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except (TemplateError, TypeError) as error:
            raise UserError(f"The chat template fails: {error}. Correct it, or remove `chat`.") from None

    @cached_property
    def has_system_turn(self) -> bool:
        try:
            return "Be brief." in self.apply([("system", "Be brief."), ("user", "Hello")])
        except UserError:
            return False

    def text(self, description: str, solved: Sequence[tuple[str, str]], question: str) -> str:
        """Without a system turn, a task's description opens the first turn of the user."""
        system = "\n\n".join(filter(None, (self.system, description)))
        turns = [turn for shot in solved for turn in zip(("user", "assistant"), shot, strict=True)]
        turns.append(("user", question))
        if system and self.has_system_turn:
            return self.apply([("system", system), *turns])
        return self.apply([("user", system + turns[0][1]), *turns[1:]])


def chat_of(model: ModelSpec, tokenizer: Any) -> Chat | None:
    if not model.chat:
        return None
    if not tokenizer.chat_template:
        raise UserError(f"{model.name} has no chat template. Remove `chat`, or give a `tokenizer` with one.")
    chat = Chat(tokenizer, model.system)
    if "Is it cold?" not in chat.apply([("user", "Is it cold?")]):
        raise UserError(
            f"The chat template of {model.name} leaves out the user's text. Give a `tokenizer` whose "
            "template takes a `role` and a text as `content`."
        )
    if model.system and not chat.has_system_turn:
        raise UserError(f"The chat template of {model.name} has no system turn. Remove `system`.")
    return chat


def draw_shots(training: Sequence[Item], count: int, seed: int) -> list[Item]:
    """With the same seed, a 2-shot prompt uses the last two examples of the 5-shot prompt.

    Where items have descriptions, as MMLU's subjects do, each description gets `count` examples: the first
    ones, as its publisher chose them.
    """
    by_description: dict[str, list[Item]] = {}
    for item in training:
        by_description.setdefault(item.description, []).append(item)
    if count > (most := max(map(len, by_description.values()), default=0)):
        raise UserError(
            f"{count} shots need {count} training items with answers, and the task has {most}. Lower `shots`."
        )
    shots = []
    for description, items in by_description.items():
        is_chosen = description and items[0].category
        shots += items[:count] if is_chosen else random.Random(seed).sample(items, len(items))[:count][::-1]
    return shots


def shots_for(item: Item, shots: Sequence[Item]) -> list[Item]:
    return [shot for shot in shots if shot.description == item.description]


def most_shots(shots: Sequence[Item]) -> int:
    return max(Counter(shot.description for shot in shots).values(), default=0)


def render(item: Item, shots: Sequence[Item] = (), chat: Chat | None = None) -> list[Prompt]:
    """One prompt for each choice of the item."""
    answered = [(shot, shot.gold) for shot in shots if shot.gold is not None]
    before = item.description + "".join("".join(shot.choices[gold]) + "\n\n" for shot, gold in answered)
    turns = [(shot.choices[gold].context, shot.answer_texts[gold]) for shot, gold in answered] if chat else []
    texts: dict[str, str] = {}
    prompts = []
    for (context, continuation), answer in zip(item.choices, item.answer_texts, strict=True):
        if chat and context:  # a choice with nothing before it is no conversation
            text = texts[context] = texts.get(context) or chat.text(item.description, turns, context)
            start = max(0, text.rfind(context.strip()) - len(context) + len(context.lstrip()))
            continuation = continuation if item.kind == "greedy" else answer
        else:
            text, start = before + context, len(before)
        # A space belongs to the token after it, so the context's trailing space moves to the continuation.
        kept = text.rstrip()
        prompts.append(Prompt(kept, text[len(kept) :] + continuation, start))
    return prompts
