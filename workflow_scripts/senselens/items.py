"""The item: one question or one document, in the form that every stage works on."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from senselens.errors import NotApplicable, UserError
from senselens.files import read_jsonl, why_skipped, write_jsonl
from senselens.files.shelf import Shelved, shelve

BLANK = "_"
BARE_PATTERN = "pattern"  # the `matching` of an item that has a pattern, and no answer to show or measure
PATTERN_WITH_EXAMPLE = "pattern with example"
VERSION_MARK = "version "  # before an accepted answer such as 3.10, which must not be compared as a number
NO_CHOICES = "the task has no choices"
SLOT = re.compile(r"\{([^{}]+)\}")
# Scripts without spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uff9f]")
ANSWER_CUE = re.compile(r"\n[^\W\d_][\w ]*[:：]\s*$")  # a template's last line, such as "Answer:"
# The slots of a template that hold a text which several questions may share.
PASSAGE = re.compile(r".*(context|passage).*|article|ctx|story|paragraph|premise|scenario|background")

# choice, yes_no: the options continue the prompt.
# blank: each option fills the blank of the field `sentence`, and the text after it is scored.
# ending: the same, but the option is scored too; for a blank with little or nothing after it.
# greedy: there is one option, and it counts as right if greedy decoding would write it.
# written: the model writes an answer. The one option is the right answer, whose bits per byte are measured.
# text: a document, whose loss is measured. The one option is a hash of it.
Kind = Literal["choice", "yes_no", "blank", "ending", "greedy", "written", "text"]
WITHOUT_CHOICES = ("greedy", "written", "text")
# An items file has these only where they are set, so the items of older tasks keep their hashes.
OPTIONAL_FIELDS = (
    *("category", "description", "lettered", "space", "listing", "answer_prefix", "suite"),
    *("separator", "writing", "accepted", "matching", "source_row", "marking", "log_key"),
)


def without_cue(template: str) -> tuple[str, str]:
    """Split a template into what comes before a last line such as "Answer:", and that line."""
    cue = ANSWER_CUE.search(template)
    return (template[: cue.start()], cue[0]) if cue else (template, "")


class Choice(NamedTuple):
    """What is scored for one option: the log-likelihood of `continuation` after `context`."""

    context: str
    continuation: str


class Shot(NamedTuple):
    """A worked example in a few-shot prompt.

    In a chat, `question` and `answer` are two turns, with nothing between them.
    """

    row: int  # the place in its source
    question: str
    space: str
    answer: str
    separator: str = "\n\n"

    @property
    def text(self) -> str:
        return self.question + self.space + self.answer + self.separator


class Rules(NamedTuple):
    """The rules by which a suite shows and scores an item, where they are not lm-eval's."""

    indent: str = ""  # before each lettered option
    strips_question: bool = True  # before the lettered options
    counts_space: bool = False  # whether acc_norm counts the space before a choice
    neutral_context: str = ""  # acc_pmi subtracts the score that a choice has after this
    whole_texts: bool = False  # whether tokens are chosen as in scoring/whole_texts.py
    by_subject: bool = False  # whether a mean counts each category equally, and not each item


OLMES = Rules(indent=" ", strips_question=False, counts_space=True, neutral_context="Answer:")
RULES = {
    "": Rules(),
    "core": Rules(whole_texts=True),
    "olmes": OLMES,
    "olmes-mmlu": OLMES._replace(by_subject=True),
}


class Statement(NamedTuple):
    """One of a reasoning item's statements."""

    text: str
    height: int | None = None  # in the reasoning tree, from 0 at the leaves; None if it is of no use
    rank: int | None = None  # by size, from 0 at the smallest, where statements are numbers
    negated: str | None = None  # its opposite, where one can be written


class GenerationSettings(NamedTuple):
    """The settings for generating an answer.

    Greedy decoding ends at a stop string, at an end token, or after `limit` tokens. A task sets the first
    three fields. A model's chat template adds the others, so they are not stored.
    """

    stops: tuple[str, ...] = ()
    limit: int = 256
    skips_blank_start: bool = False  # whether stop strings count only after the first visible character
    lead_in: str = ""  # what the model writes before its answer, such as the space after "assistant:"
    turn_ends: tuple[int, ...] = ()  # the tokens that end the model's turn


class Marking(NamedTuple):
    """The name of the lm-eval code that marks an item's answer, against the item's `source_row`."""

    task: str  # as the config names it
    member: str  # the task's own name, or that of the group's member
    version: str  # a hash of lm-eval's version and the task's files, so that a change there marks anew
    multiple_target: int  # lm-eval takes these two from the task's first row
    multiple_input: int
    metrics: tuple[str, ...] = ()  # with choices: the task's metrics that senselens does not compute itself

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> "Marking":
        marking = cls(*record)
        return marking._replace(metrics=tuple(marking.metrics))


class Document(NamedTuple):
    """A text, of which an item measures the characters from `start` to `end`."""

    text: Shelved
    start: int
    end: int
    bytes: float  # that the loss is divided by
    words: float
    window: int | None = None  # in tokens, if it is not the model's own
    repeat_bos: bool = False  # whether every window starts with the start token, and not only the first

    def read(self) -> str:
        return self.text.read()[self.start : self.end]


@dataclass(frozen=True)
class Item:
    """One question with its options, or one document."""

    row: int  # the place in its source, from 0
    template: str  # the prompt, with a {slot} for each field, and {statements} for those
    fields: Mapping[str, str]
    options: tuple[str, ...]
    gold: int | None
    kind: Kind = "choice"
    statements: tuple[Statement, ...] = ()
    group: str = ""  # items that belong together: twin sentences, questions on one theory
    category: str = ""  # a part of the task that gets its own accuracy, such as a subject
    description: str = ""  # goes before the shots, and is the system turn of a chat
    lettered: bool = False  # whether the options are listed as "A. text", and their letters are scored
    space: str = " "  # goes before a choice, and after a blank
    listing: tuple[int, ...] = ()  # with letters: the options in the order of their letters, if not their own
    answer_prefix: str = ""  # ends the prompt. In a chat, it starts the assistant's turn.
    suite: str = ""  # a key of RULES
    shots: tuple[Shot, ...] = ()
    separator: str = "\n\n"  # follows it when it is a shot
    writing: GenerationSettings | None = None
    accepted: tuple[str, ...] = ()  # the written answers that are right
    matching: str = ""  # how scoring/matching.py compares a written answer with those
    document: Document | None = None
    source_row: str = ""  # of a question of lm-eval: the row that it was made from, as a JSON object
    marking: Marking | None = None
    log_key: str = ""  # of a question from another tool's log: a hash of all of it, as the log has it

    @property
    def has_choices(self) -> bool:
        return self.kind not in WITHOUT_CHOICES

    @property
    def rules(self) -> Rules:
        return RULES[self.suite]

    def _render(self, template: str, **changed: str) -> str:
        """Fill a template's slots with the item's fields. `changed` takes the place of some of them."""
        slots = {
            "statements": " ".join(statement.text for statement in self.statements),
            **self.fields,
            **changed,
        }
        return SLOT.sub(lambda slot: slots[slot[1]], template)

    @cached_property
    def prompt(self) -> str:
        """Return the item as a reader sees it, with its blank if it has one."""
        return self._render(self.template)

    @cached_property
    def choices(self) -> tuple[Choice, ...]:
        """Return the context and the continuation that are scored for each option."""
        return tuple(
            choice._replace(context=self._with_prefix(choice.context)) for choice in self.bare_choices
        )

    def _with_prefix(self, context: str) -> str:
        """Append `answer_prefix` to a context, with a space between them if neither brings one."""
        touching = context[-1:] + self.answer_prefix[:1]
        needs_space = len(touching.strip()) == 2
        return context + (self.space if needs_space else "") + self.answer_prefix

    @cached_property
    def bare_choices(self) -> tuple[Choice, ...]:
        """Return the choices without `answer_prefix`."""
        if self.lettered:
            return self._lettered_choices()
        if self.kind not in ("blank", "ending"):
            return tuple(Choice(self.prompt, self.space + option) for option in self.options)
        before, _, after = self.fields["sentence"].partition(BLANK)
        head = self._render(self.template, sentence=before)
        if self.kind == "blank":
            rest = self.space + after.strip() if self.space else after
            return tuple(Choice(head + option, rest) for option in self.options)
        stem = head.rstrip()
        return tuple(Choice(stem, head[len(stem) :] + option + after) for option in self.options)

    def _lettered_choices(self) -> tuple[Choice, ...]:
        """Return choices whose context lists the options as "A. text", and whose continuation is a letter."""
        letters = ascii_uppercase[: len(self.options)]
        order = self.listing or range(len(self.options))
        listed = [f"{self.rules.indent}{letters[i]}. {self.options[at]}" for i, at in enumerate(order)]
        question, cue = without_cue(self.template)
        cue = "Answer:" if cue.strip() in ("", "A:") else cue.strip()  # "A:" would read as an option
        question = self._render(question)
        lines = [question.rstrip() if self.rules.strips_question else question, *listed, cue]
        context = "\n".join(filter(None, lines))
        return tuple(Choice(context, f" {letters[order.index(at)]}") for at in sorted(order))

    @property
    def answer_texts(self) -> tuple[str, ...]:
        """Return the scored text of each choice, without the space before it."""
        return tuple(choice.continuation.removeprefix(self.space or " ") for choice in self.choices)

    @property
    def right_answers(self) -> tuple[str, ...]:
        """Return the accepted answers, or else the right option. A document has none."""
        return self.accepted or (() if self.gold is None or self.document else (self.options[self.gold],))

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Return the name, start and end of each field and each statement in `prompt`."""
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
        """Return a key that is equal for two items that ask the same.

        Their case, spacing and order of options play no part.
        """
        prompt, *options = (" ".join(text.casefold().split()) for text in (self.prompt, *self.options))
        return (prompt, *sorted(options))

    @cached_property
    def question(self) -> tuple[str, ...]:
        """Return a key like `content`, which also ignores the order of options that the prompt lists itself.

        Such a prompt has lines like "A. ice" and "B. steam", and the item's options are the letters.
        """
        if self.kind == "written":
            return self.content[:1]
        letters = [option.strip("() .") for option in self.options]
        if not all(len(letter) == 1 and letter in ascii_uppercase for letter in letters):
            return self.content
        option_mark = rf"(?<!\S)\(?[{''.join(letters)}][.):]"
        lines = [re.split(option_mark, line) for line in self.prompt.splitlines()]
        prompt = " ".join(line[0] for line in lines)
        listed = tuple(option for line in lines for option in line[1:])
        return Item(0, "{prompt}", {"prompt": prompt}, listed, None).content

    def as_shot(self) -> Shot:
        """Return the item with its right answer, as a worked example."""
        assert self.gold is not None
        if self.matching == BARE_PATTERN:
            raise UserError(
                "A pattern cannot be shown as a shot. Add a column 'example' with an answer that fits each "
                "pattern, or set `shots` to 0."
            )
        (question, continuation), answer = self.choices[self.gold], self.answer_texts[self.gold]
        return Shot(self.row, question, continuation.removesuffix(answer), answer, self.separator)

    def to_record(self) -> dict[str, Any]:
        """Return the item as a line of an items file, without its shots."""
        names = ["row", "kind", "template", "options", "gold", "group"]
        names += (name for name in OPTIONAL_FIELDS if getattr(self, name) != getattr(Item, name))
        record = {name: getattr(self, name) for name in names}
        if self.writing:
            record["writing"] = self.writing[:3]
        if document := self.document:  # only its first block has its text
            record["document"] = [None if document.start else document.text.read(), *document[1:]]
        return {**record, "fields": dict(self.fields), "statements": self.statements}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Item":
        statements = tuple(Statement(*statement) for statement in record["statements"])
        tuples = {key: tuple(record[key]) for key in ("options", "listing", "accepted") if key in record}
        if writing := record.get("writing"):
            tuples["writing"] = GenerationSettings(tuple(writing[0]), *writing[1:])
        marking = Marking.from_record(record["marking"]) if record.get("marking") else None
        return cls(**{**record, **tuples, "statements": statements, "marking": marking})


def sample_places(total: int, count: int | None, seed: int) -> Sequence[int]:
    """Return a seeded sample of the places up to `total`, in order. Users' stored scores depend on it."""
    if count is None or count >= total:
        return range(total)
    return sorted(random.Random(seed).sample(range(total), count))


def sample_items(items: list[Item], count: int | None, seed: int) -> list[Item]:
    """Return a seeded sample in the items' own order, or all of them if there are no more than `count`."""
    return [items[place] for place in sample_places(len(items), count, seed)]


def chosen_items(items: list[Item], rows: list[int] | None, path: Path) -> list[Item]:
    """Return the items that `attention.rows` names, or else the first item."""
    by_row = {item.row: item for item in items}
    if missing := [row for row in rows or () if row not in by_row]:
        raise UserError(
            f"attention.rows names row {missing[0]}, which is not in {path}; `limit` and `sample` leave rows "
            f"out. Choose one that is there, such as {', '.join(map(str, list(by_row)[:5]))}."
        )
    return items[:1] if rows is None else [by_row[row] for row in rows]


def passages(items: Sequence[Item]) -> list[str]:
    """Return each item's passage, in lower case and with single spaces.

    A passage that all items have is an instruction, and counts as none.
    """

    def passage_of(item: Item) -> str:
        passage = " ".join(text for slot, text in item.fields.items() if PASSAGE.fullmatch(slot))
        return " ".join(passage.casefold().split())

    texts = list(map(passage_of, items))
    return [""] * len(texts) if len(set(texts)) == 1 else texts


def group_keys(items: Sequence[Item]) -> list[str]:
    """Return for each item its group, or else its passage, or else "". Items with one key belong together."""
    return [item.group or text for item, text in zip(items, passages(items), strict=True)]


def grouped(items: Sequence[Item]) -> list[list[Item]]:
    """Return the sets of items that a split must keep together: a group, or items that ask the same."""
    groups: dict[object, list[Item]] = {}
    for item, key in zip(items, group_keys(items), strict=True):
        groups.setdefault(key or item.content, []).append(item)
    return list(groups.values())


def shot_count(items: Iterable[Item]) -> int:
    return max((len(item.shots) for item in items), default=0)


def require_choices(items: Iterable[Item]) -> None:
    if not all(item.has_choices for item in items):
        raise NotApplicable(NO_CHOICES)


def require_questions(items: Iterable[Item]) -> None:
    """Raise `NotApplicable` unless each item has choices or asks for a last word, as in LAMBADA.

    A step must check this itself, because planning does not know the kind of an lm-eval task.
    """
    require_choices(item for item in items if item.kind != "greedy")


def write_items(path: Path, items: Iterable[Item]) -> None:
    """Write an items file.

    A shot is written out for the first item that has it, and later items give its number.
    """
    numbers: dict[Shot, int] = {}

    def shot_or_number(shot: Shot) -> Shot | int:
        if shot in numbers:
            return numbers[shot]
        numbers[shot] = len(numbers)
        return shot

    def record_of(item: Item) -> dict[str, Any]:
        return item.to_record() | ({"shots": list(map(shot_or_number, item.shots))} if item.shots else {})

    write_jsonl(path, map(record_of, items))


def read_items(path: Path) -> list[Item]:
    """Read an items file. Raise `NotApplicable` if the job that makes it was skipped."""
    if not path.stat().st_size and (reason := why_skipped(path)):
        raise NotApplicable(reason)
    shots: list[Shot] = []

    def read_shot(shot_or_number: list[Any] | int) -> Shot:
        if isinstance(shot_or_number, int):
            return shots[shot_or_number]
        shots.append(Shot(*shot_or_number))
        return shots[-1]

    items: list[Item] = []
    for record in read_jsonl(path):
        if "document" in record:
            text, *block = record["document"]
            earlier = items[-1].document if text is None else None
            record["document"] = Document(earlier.text if earlier else shelve(text), *block)
        items.append(Item.from_record(record | {"shots": tuple(map(read_shot, record.get("shots", ())))}))
    return items
