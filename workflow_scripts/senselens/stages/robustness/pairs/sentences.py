"""The sentences of an item that its answer depends on, and edits to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from senselens.items import BLANK, SLOT, Item

from .words import AUXILIARIES, Word, is_content, read_words, shared_start, stems

# After an end mark, but not after an initial or a title; and after the heading of "Heading: Text".
BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|vs|No)\.)(?<!\bMrs\.)\s+(?=[A-Z_\"'`(])|(?<=:)\s+(?=[A-Z])|\s*\n\s*"
)
SHORTEST, LONGEST = 3, 48  # words
MOST_BYTES = 400  # so that a sentence fits the models' windows
LAST_SENTENCES = 4
MARGIN = 12  # characters between an edit to the options and the place where they differ
QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|``.*?''|(?<!\w)['‘][^'’]+['’](?!\w)|<[^>]*>")


class Edit(NamedTuple):
    """A change to a sentence: `text` takes the place of its characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Sentence:
    """One sentence of an item, which knows where it stands, so that an edit can be made in the item."""

    item: Item
    field: str | None  # None in the right option, of which only what all options share is edited
    start: int  # in the field
    text: str

    @cached_property
    def words(self) -> list[Word]:
        return read_words(self.text)

    @property
    def whole_text(self) -> str:
        """The field or the option that it is a part of."""
        return self.item.options[self.item.gold or 0] if self.field is None else self.item.fields[self.field]

    @property
    def is_in_asking_field(self) -> bool:
        """Whether it is in the field that asks, and not in the background."""
        return self.field is not None and self.field == asking_field(self.item)

    @property
    def ends_asking_field(self) -> bool:
        return self.is_in_asking_field and not self.whole_text[self.start + len(self.text) :].strip()

    @property
    def is_question(self) -> bool:
        if self.text.endswith("?"):
            return True
        template_has_mark = f"{{{self.field}}}?" in self.item.template
        return self.ends_asking_field and (template_has_mark or self.words[0].lower in AUXILIARIES)

    @property
    def is_yes_no_question(self) -> bool:
        """Whether it is a yes/no question, whose answer any narrower word can turn."""
        return self.item.kind == "yes_no" and self.is_in_asking_field

    def is_protected(self, word: Word) -> bool:
        """Return whether a word is quoted, and so may be the item's topic, or is near where the options
        differ.
        """
        if any(quote.start() <= word.start < quote.end() for quote in QUOTED.finditer(self.text)):
            return True
        if self.field is not None:
            return False
        head = shared_start(self.item.options)
        tail = len(self.whole_text) - shared_start([option[::-1] for option in self.item.options])
        return self.start + word.end + MARGIN > head and self.start + word.start - MARGIN < tail

    def reading(self, edit: Edit | None = None) -> str:
        """Return the sentence as the two models read it: with the right option in its blank or at its open
        end.
        """
        text = self.text if edit is None else self.text[: edit.start] + edit.text + self.text[edit.end :]
        option = self.item.options[self.item.gold or 0]
        if self.item.kind in ("blank", "ending"):
            text = text.replace(BLANK, option, 1)
        if text[-1] not in ".!?\"'”":
            if self.is_question:
                text += "?"
            elif self.ends_asking_field and self.item.kind == "choice" and self.item.template.endswith("}"):
                text += " " + " ".join(option.split()[:10])
            elif text[-1].isalnum():
                text += "."
        return text[0].upper() + text[1:]

    def apply(self, edit: Edit) -> Item:
        """Return the item with this edit made. An edit to the right option is made in every option."""
        start, end = self.start + edit.start, self.start + edit.end
        if self.field is not None:
            text = self.whole_text[:start] + edit.text + self.whole_text[end:]
            return replace(self.item, fields={**self.item.fields, self.field: text})
        if end > shared_start(self.item.options):  # in the shared end, so counted from there
            start, end = start - len(self.whole_text), end - len(self.whole_text)
        options = (option[:start] + edit.text + (option[end:] if end else "") for option in self.item.options)
        return replace(self.item, options=tuple(options))


class Place(NamedTuple):
    """A word that an edit may replace, or put another word in front of."""

    sentence: Sentence
    before: Word
    word: Word

    def replacing(self, text: str) -> Edit:
        return Edit(self.word.start, self.word.end, text)

    def inserting(self, text: str) -> Edit:
        return Edit(self.word.start, self.word.start, text + " ")


def shown_fields(item: Item) -> list[str]:
    """Return the names of the fields that the item's template shows, in its order."""
    return [name for name in dict.fromkeys(SLOT.findall(item.template)) if name in item.fields]


def asking_field(item: Item) -> str | None:
    """Return the field that asks: the sentence with the blank, the question, or the last one with prose."""
    names = shown_fields(item)
    named = "sentence" if item.kind in ("blank", "ending") else "question"
    if named in names:
        return named
    return next((name for name in reversed(names) if len(item.fields[name].split()) >= SHORTEST), None)


def question_field(item: Item) -> str | None:
    """Return the field that asks, or else the last one. Unlike `asking_field`, it works in any language."""
    return asking_field(item) or next(reversed(shown_fields(item)), None)


def editable_sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yield the sentences of `text` that are of a length to edit, each with its start."""
    start = len(text) - len(text.lstrip())
    for end, following in [*(gap.span() for gap in BOUNDARY.finditer(text)), (len(text), len(text))]:
        sentence = text[start:end].rstrip()
        words = sentence.split()
        prose = sum(word[0].isalpha() for word in words) >= SHORTEST
        fits = len(words) <= LONGEST and len(sentence.encode()) <= MOST_BYTES
        if prose and fits and not sentence.endswith(":"):
            yield start, sentence
        start = max(start, following)


def key_sentences(item: Item, background: int = 1) -> list[Sentence]:
    """Return the asking field's last sentences, from its end, and then related ones of the background."""
    asking = asking_field(item)
    if asking is None:
        return []
    by_field = {
        name: [Sentence(item, name, start, text) for start, text in editable_sentences(item.fields[name])]
        for name in shown_fields(item)
    }
    last_sentences = by_field.pop(asking)[::-1][:LAST_SENTENCES]
    topic = stems(item.fields[asking] + " " + item.options[item.gold or 0])

    def count_shared(sentence: Sentence) -> int:
        return len({word.lower for word in sentence.words if is_content(word) and stems(word.text) & topic})

    others = sorted(
        (sentence for sentences in by_field.values() for sentence in sentences),
        key=count_shared,
        reverse=True,
    )
    return last_sentences + [sentence for sentence in others[:background] if count_shared(sentence)]


def option_sentences(item: Item) -> list[Sentence]:
    """Return the sentences of the right option, if the options are prose."""
    sentences = editable_sentences(item.options[item.gold or 0]) if item.kind == "choice" else ()
    return [Sentence(item, None, start, text) for start, text in sentences]


def places(item: Item) -> Iterator[Place]:
    """Yield each word of an item that may be edited."""
    for sentence in key_sentences(item) + option_sentences(item):
        for before, word in pairwise(sentence.words):
            if not sentence.is_protected(word):
                yield Place(sentence, before, word)
