"""The item: one question with its choices, in the form that every stage works on."""

import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from senselens.files import read_jsonl, write_jsonl

BLANK = "_"
SLOT = re.compile(r"\{([^{}]+)\}")

# choice, yes_no: the options continue the prompt.
# blank: each option fills the blank of the field `sentence`, and the text after it is scored.
# ending: the same, but the option is scored too; for a blank with little or nothing after it.
Kind = Literal["choice", "yes_no", "blank", "ending"]


class Choice(NamedTuple):
    context: str
    continuation: str


class Statement(NamedTuple):
    """One of a reasoning item's statements."""

    text: str
    height: int | None = None  # in the reasoning tree, from 0 at the leaves; None if it is of no use
    rank: int | None = None  # by size, from 0 at the smallest, where statements are numbers
    negated: str | None = None  # its opposite, where one can be written


@dataclass(frozen=True)
class Item:
    row: int  # the place in its source, from 0
    template: str  # the prompt, with a {slot} for each field, and {statements} for those
    fields: Mapping[str, str]
    options: tuple[str, ...]
    gold: int | None
    kind: Kind = "choice"
    statements: tuple[Statement, ...] = ()
    group: str = ""  # items that belong together: twin sentences, questions on one theory

    def _render(self, template: str, **changed: str) -> str:
        slots = {"statements": " ".join(s.text for s in self.statements), **self.fields, **changed}
        return SLOT.sub(lambda slot: slots[slot[1]], template)

    @cached_property
    def prompt(self) -> str:
        """The item as a reader sees it, with its blank if it has one."""
        return self._render(self.template)

    @cached_property
    def choices(self) -> tuple[Choice, ...]:
        if self.kind not in ("blank", "ending"):
            return tuple(Choice(self.prompt, " " + option) for option in self.options)
        before, _, after = self.fields["sentence"].partition(BLANK)
        head = self._render(self.template, sentence=before)
        if self.kind == "blank":
            return tuple(Choice(head + option, " " + after.strip()) for option in self.options)
        stem = head.rstrip()
        return tuple(Choice(stem, head[len(stem) :] + option + after) for option in self.options)

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Where each field and each statement lies in `prompt`: its name, first character and end."""
        spans = []
        for slot in SLOT.finditer(self.template):
            start = len(self._render(self.template[: slot.start()]))
            if slot[1] in self.fields:
                spans.append((slot[1], start, start + len(self.fields[slot[1]])))
                continue
            for statement in self.statements:
                spans.append(("statement", start, start + len(statement.text)))
                start += len(statement.text) + 1
        return spans

    @property
    def content(self) -> tuple[str, ...]:
        """Equal for two items that ask the same, whatever their case, spacing or order of options."""
        prompt, *options = (" ".join(text.casefold().split()) for text in (self.prompt, *self.options))
        return (prompt, *sorted(options))

    def to_record(self) -> dict[str, Any]:
        record = {
            name: getattr(self, name) for name in ("row", "kind", "template", "options", "gold", "group")
        }
        return {**record, "fields": dict(self.fields), "statements": self.statements}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Item":
        statements = tuple(Statement(*statement) for statement in record["statements"])
        return cls(**{**record, "options": tuple(record["options"]), "statements": statements})


def sample_items(items: list[Item], count: int | None, seed: int) -> list[Item]:
    """A seeded sample in the items' own order; all of them if there are no more than `count`."""
    if count is None or count >= len(items):
        return items
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), count))]


def write_items(path: Path, items: Iterable[Item]) -> None:
    write_jsonl(path, (item.to_record() for item in items))


def read_items(path: Path) -> list[Item]:
    return [Item.from_record(record) for record in read_jsonl(path)]
