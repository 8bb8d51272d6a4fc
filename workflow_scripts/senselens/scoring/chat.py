"""A model's chat template, which turns a conversation into the text that stands before the model's answer."""

import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from types import SimpleNamespace
from typing import Any

from jinja2 import TemplateError

from senselens.errors import UserError
from senselens.items import GenerationSettings
from senselens.models.overrides import overridden
from senselens.models.spec import ModelSpec

Turns = Sequence[tuple[str, str]]  # each as (role, text)
TODAY = datetime(2024, 7, 26)  # the date that Llama 3's template prints when it has no clock
# How the families' templates are told to answer without thinking. A template ignores the others' options.
NO_THINKING = {"enable_thinking": False, "thinking": False, "reasoning": False, "thinking_budget": 0}
THOUGHT = r"(?!no|end)[\w:]*(?:think|thought|reason|scratch)\w*"
OPEN_TAG = re.compile(rf"(?is)([<\[])({THOUGHT}[>\]])(?!.*\1/\2)")  # <think>, with no </think> after it
OPEN_TOKEN = re.compile(rf"(?i)((<\||◁){THOUGHT}(\|>|▷)|analysis<\|message\|>)\s*$")  # <|START_THINKING|>
SKIPS_THOUGHT = re.compile(r"(?i)think|thought|reason|scratch|channel")  # as in </think> or <|channel|>final
SYSTEM, QUESTION, ANSWER, NEXT_QUESTION = "Be brief.", "Is it cold?", "It is freezing.", "Will it snow?"
SHORTEST_TURN_END = 3  # characters. Less than this, such as a full stop, could be a part of an answer.


@contextmanager
def same_every_time() -> Iterator[None]:
    """Fix the date and the random seed while a template is rendered.

    A template can read the clock with `strftime_now`, and draw lots with Jinja's `random` filter.
    """
    from transformers.utils import chat_template_utils

    state = random.getstate()
    random.seed(0)
    try:
        with overridden([(chat_template_utils, "datetime", SimpleNamespace(now=lambda: TODAY))]):
            yield
    finally:
        random.setstate(state)


def with_thought_closed(text: str) -> str:
    """Return the text with an open tag such as <think> closed.

    Models that always think were trained to answer after the closing tag.
    """
    if not (tag := OPEN_TAG.search(text)):
        return text
    closing = f"{tag[1]}/{tag[2]}"
    return f"{text}\n{closing}\n\n" if text.endswith("\n") else text + closing


@dataclass(frozen=True)
class Chat:
    """A model's chat template, with the system turn and the options that the config gives it."""

    name: str  # of the model
    tokenizer: Any
    system: str | None
    options: Mapping[str, Any]

    def refusal(self, fault: str, mend: str = "Give a `tokenizer` with another template") -> UserError:
        """Return the error for a template that cannot be used."""
        return UserError(f"The chat template of {self.name} {fault}. {mend}, or remove `chat`.")

    def apply(self, turns: Turns, prompts: bool = True) -> str:
        """Return the conversation as the template writes it.

        With `prompts`, it adds its generation prompt.
        """
        messages = [{"role": role, "content": text} for role, text in turns]
        try:
            with same_every_time():
                return self.tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=prompts, **self.options
                )
        except (TemplateError, TypeError, ValueError) as error:
            raise self.refusal(f"fails: {error}", "Correct it or `chat_options`") from None

    def shows(self, text: str, turns: Turns) -> bool:
        """Return whether the template takes these turns, and writes this text of them."""
        with suppress(UserError):
            return text in self.apply(turns)
        return False

    @cached_property
    def has_system_turn(self) -> bool:
        return self.shows(SYSTEM, [("system", SYSTEM), ("user", QUESTION)])

    @cached_property
    def has_earlier_turns(self) -> bool:
        return self.shows(ANSWER, [("user", "Hello"), ("assistant", ANSWER), ("user", QUESTION)])

    @cached_property
    def endings(self) -> tuple[str, str]:
        """What the template puts after the last question, and what must stand between that and an answer.

        These differ if the generation prompt opens a thought, or stops before the place where a finished
        conversation has the answer. It may be missing, or gpt-oss's may not yet name the final channel.
        """
        turns = [("system", self.system)] if self.system else []
        turns.append(("user", QUESTION))
        prompted, unprompted = (
            self.apply(turns, prompts).rpartition(QUESTION)[2] for prompts in (True, False)
        )
        finished, answer = "", ""
        with suppress(UserError):
            conversation = self.apply([*turns, ("assistant", ANSWER)], prompts=False)
            finished, answer, _ = conversation.rpartition(QUESTION)[2].partition(ANSWER)
        lacks_turn = prompted == unprompted and not prompted.startswith(finished)
        is_unfit = finished.startswith(prompted) or lacks_turn or OPEN_TOKEN.search(prompted)
        ending = with_thought_closed(finished if answer and is_unfit else prompted)
        if OPEN_TOKEN.search(ending):
            raise self.refusal("ends inside the model's thinking", "Switch that off in `chat_options`")
        return prompted, ending

    @cached_property
    def writing_ending(self) -> str:
        """Return what follows the last question when the model writes its own answer.

        That is the generation prompt, as in transformers, because the model has learnt to write the rest
        itself. There are two exceptions, in which the text goes on to where the answer starts: a thought
        has to be closed, or the generation prompt does not lead to an answer at all.
        """
        prompted, before_answer = self.endings
        if before_answer.startswith(prompted) and not SKIPS_THOUGHT.search(before_answer[len(prompted) :]):
            return prompted
        return before_answer.rstrip(" ")  # a space belongs to the token after it

    @property
    def lead_in(self) -> str:
        """Return what a model that writes must put before its answer, such as a space after "assistant:"."""
        return self.endings[1].removeprefix(self.writing_ending)

    def texts_after_answer(self) -> Iterator[str]:
        """Yield what follows an answer at the end of a conversation, and before another question."""
        exchange = [("user", QUESTION), ("assistant", ANSWER)]
        for turns in (exchange, [*exchange, ("user", NEXT_QUESTION)]):
            with suppress(UserError):
                yield self.apply(turns, prompts=False).partition(ANSWER)[2].partition(NEXT_QUESTION)[0]

    @cached_property
    def turn_ends(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Return the plain texts and the tokens with which the template ends the model's turn.

        For example, ChatML has the token <|im_end|>, and a plain template the text "\\n\\nUser:". The
        model's own settings often do not name them, and it would then go on to write the user's turn.
        """
        added = {
            token: number
            for token, number in self.tokenizer.get_added_vocab().items()
            if token.strip() and token not in self.lead_in
        }
        texts, tokens = [], []
        for after in self.texts_after_answer():
            if present := [token for token in added if token in after]:
                first = min(present, key=lambda token: (after.index(token), -len(token)))
                tokens.append(added[first])
                after = after.partition(first)[0]
            if len(after.strip()) >= SHORTEST_TURN_END:
                texts.append(after.rstrip())
        return tuple(dict.fromkeys(texts)), tuple(dict.fromkeys(tokens))

    @cached_property
    def visible_lead_in(self) -> str:
        """Return `lead_in` as it appears in a written text, which has no special tokens."""
        special = (token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special)
        return reduce(lambda text, token: text.replace(token, ""), special, self.lead_in)

    def writing(self, settings: GenerationSettings, has_answer_prefix: bool) -> GenerationSettings:
        """Return a task's settings for writing, with the start and the end of this template's turn."""
        texts, tokens = self.turn_ends
        lead_in = "" if has_answer_prefix else self.visible_lead_in
        return settings._replace(stops=(*settings.stops, *texts), lead_in=lead_in, turn_ends=tokens)

    def text(
        self, description: str, solved: Sequence[tuple[str, str]], question: str, writes: bool = False
    ) -> str:
        """Return the conversation up to its answer or, with `writes`, up to where the model starts to write.

        Without a system turn, a task's description opens the first turn of the user.
        """
        if solved and not self.has_earlier_turns:
            raise self.refusal("leaves out earlier turns, so it cannot show shots", "Set `shots: 0`")
        system = "\n\n".join(filter(None, (self.system, description)))
        turns = [turn for shot in solved for turn in zip(("user", "assistant"), shot, strict=True)]
        turns.append(("user", question))
        if system and self.has_system_turn:
            text = self.apply([("system", system), *turns])
        else:
            text = self.apply([("user", system + turns[0][1]), *turns[1:]])
        prompted, ending = self.endings[0], self.writing_ending if writes else self.endings[1]
        if prompted == ending:
            return text
        if not text.endswith(prompted):
            raise self.refusal("does not show where the answer starts")
        return text.removesuffix(prompted) + ending


def chat_of(model: ModelSpec, tokenizer: Any) -> Chat | None:
    """Return the model's checked chat template, or None if it is scored without one."""
    if not model.chat:
        return None
    if not tokenizer.chat_template:
        raise UserError(f"{model.name} has no chat template. Remove `chat`, or give a `tokenizer` with one.")
    options = json.loads(model.chat_options or "{}")
    chat = Chat(model.name, tokenizer, model.system, NO_THINKING | options)
    if QUESTION not in chat.apply([("user", QUESTION)]):
        mend = "Give a `tokenizer` whose template takes a `role` and a text as `content`"
        raise chat.refusal("leaves out the user's text", mend)
    if unread := sorted(options.keys() - set(re.findall(r"\w+", str(tokenizer.chat_template)))):
        raise chat.refusal(f"does not read '{unread[0]}'", "Correct `chat_options`")
    if model.system and not chat.has_system_turn:
        raise UserError(f"The chat template of {model.name} has no system turn. Remove `system`.")
    return chat
