"""From an item and its few-shot examples to text. Scoring, training, attention and servers all use this."""

from typing import NamedTuple

from senselens.items import Item
from senselens.scoring.chat import Chat


class Prompt(NamedTuple):
    """The text for one choice. The model reads `context`, and `continuation` is scored."""

    context: str
    continuation: str
    item_start: int = 0  # the character of `context` at which the item itself starts, after the shots


def render(item: Item, shots: int | None = None, chat: Chat | None = None) -> list[Prompt]:
    """Return one prompt for each choice of the item, after all its shots or else the last `shots` of them."""
    shown = item.shots if shots is None else item.shots[max(0, len(item.shots) - shots) :]
    before = item.description + "".join(shot.text for shot in shown)
    turns = [(shot.question, shot.answer) for shot in shown]
    texts: dict[str, str] = {}
    prompts = []
    for at, (context, continuation) in enumerate(item.choices):
        if chat and context:  # a choice with nothing before it is no conversation
            question = item.bare_choices[at].context
            writes = bool(item.writing and not item.answer_prefix)
            text = texts.get(question) or chat.text(item.description, turns, question, writes)
            texts[question] = text
            start = max(0, text.rfind(question.strip()) - len(question) + len(question.lstrip()))
            text += item.answer_prefix
            if item.kind != "greedy" and not item.answer_prefix[-1:].strip():  # no word stands before it
                continuation = (chat.lead_in if writes else "") + item.answer_texts[at]
        else:
            text, start = before + context, len(before)
        # A space belongs to the token after it, so the context's trailing space moves to the continuation.
        read = text if item.writing else text.rstrip()  # a model writes after all of its prompt
        prompts.append(Prompt(read, text[len(read) :] + continuation, start))
    return prompts
