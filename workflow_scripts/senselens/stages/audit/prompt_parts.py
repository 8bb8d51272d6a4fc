"""Splits the prompt of an item of lm-eval into the parts that a question file would have.

lm-eval gives a finished prompt. Its row tells which stretches of it are the passage, the question and the
options, and which are only the task's template.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from senselens.items import BLANK, PASSAGE, UNSPACED, Item

from .matching import SHORTEST

TOKEN = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[^\W_])+")
LABEL = re.compile(r"[\s(\[]*(\w|\d\d)[\s.:)\]]*")  # an option such as "A" or "(b)"
QUESTION_KEY = re.compile(r".*question.*|stem|goal|query|input|prompt|hypothesis|sentence\d*")
RUN = 3  # words in a row, by which a text is known after a task has edited it
HIDDEN = "\0"  # stands in the prompt for each character that is accounted for


class Value(NamedTuple):
    """A text or a number of lm-eval's row, with the key that it stands under."""

    key: str
    text: str
    words: tuple[str, ...]


class Part(NamedTuple):
    """A stretch of the prompt that shows a value of the row."""

    start: int  # in the prompt
    key: str
    text: str


def words_in(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in TOKEN.findall(text))


def spaced(words: Sequence[str]) -> str:
    """Return words in a form in which `in` and `find` match whole words only."""
    return f" {' '.join(words)} "


def values_in(row: Any, key: str = "question") -> Iterator[Value]:
    """Yield every text and number of a row, each with the nearest key above it."""
    if isinstance(row, dict):
        for name in sorted(row):
            yield from values_in(row[name], re.sub(r"\W", "_", name.lower()) or key)
    elif isinstance(row, list):
        for value in row:
            yield from values_in(value, key)
    elif type(row) in (str, int, float) and (text := str(row).strip()):
        yield Value(key, text, words_in(text))


class Prompt:
    """A prompt, from which parts are taken one by one. No stretch of it is taken twice."""

    def __init__(self, text: str) -> None:
        self.text = text

    def take(self, start: int, end: int) -> str:
        """Return a stretch of the prompt, and hide it from later searches."""
        taken = self.text[start:end]
        self.text = self.text[:start] + HIDDEN * (end - start) + self.text[end:]
        return taken

    def stretches(self) -> Iterator[tuple[list[re.Match[str]], list[str]]]:
        """Yield the tokens of each stretch that is left, and their words."""
        for stretch in re.finditer(f"[^{HIDDEN}]+", self.text):
            tokens = list(TOKEN.finditer(self.text, *stretch.span()))
            yield tokens, [token[0].casefold() for token in tokens]

    def take_tokens(self, key: str, first: re.Match[str], last: re.Match[str]) -> Part:
        return Part(first.start(), key, self.take(first.start(), last.end()))

    def take_whole(self, value: Value) -> Part | None:
        """Take a value that is shown word for word, whatever its case and punctuation."""
        if len(value.words) >= SHORTEST and (start := self.text.find(value.text)) >= 0:
            return Part(start, value.key, self.take(start, start + len(value.text)))
        for tokens, words in self.stretches():
            if (place := spaced(words).find(spaced(value.words))) >= 0:
                first = spaced(words).count(" ", 0, place)
                return self.take_tokens(value.key, tokens[first], tokens[first + len(value.words) - 1])
        return None

    def take_edited(self, value: Value) -> Iterator[Part]:
        """Take what is shown of a value that the task has cut, cleaned or filled in."""
        known = spaced(value.words)
        for tokens, words in list(self.stretches()):
            starts = [at for at in range(len(words) - RUN + 1) if spaced(words[at : at + RUN]) in known]
            if len(starts) > 1 and 2 * len(starts) > starts[-1] - starts[0]:
                yield self.take_tokens(value.key, tokens[starts[0]], tokens[starts[-1] + RUN - 1])


def marker_of(label: str) -> re.Pattern[str]:
    """Return the pattern of what stands before a listed option, such as "A. " or "(A) "."""
    return re.compile(rf"(?<![A-Za-z0-9])[(（\[]?{re.escape(label)} ?[.):\]．、）：][ \t]*")


def option_end(text: str, marker: re.Match[str], values: Sequence[Value]) -> int | None:
    """Return where the option after a marker ends: with a value of the row, or else with its own line."""
    start = marker.end()
    ends = [start + len(value.text) for value in values if text.startswith(value.text, start)]
    if ends := [end for end in ends if not text[end : end + 1].isalnum() or not text[end - 1].isascii()]:
        return max(ends)
    line = text[start:].partition("\n")[0].rstrip()
    starts_line = not text[: marker.start()].rpartition("\n")[2].strip()
    return start + len(line) if line and starts_line else None


def listed_options(text: str, labels: Sequence[str], values: Sequence[Value]) -> list[tuple[int, int, int]]:
    """Return the last list of options in a prompt: where each one's marker starts, and its text's span."""
    for first in reversed(list(marker_of(labels[0]).finditer(text))):
        spans, position = [], first.start()
        for label in labels:
            markers = marker_of(label).finditer(text, position)
            ends = ((marker, option_end(text, marker, values)) for marker in markers)
            if not (span := next(((marker.start(), marker.end(), end) for marker, end in ends if end), None)):
                break
            spans.append(span)
            position = span[2]
        if len(spans) > 1:
            return spans
    return []


def with_option_texts(item: Item, prompt: Prompt, values: Sequence[Value]) -> Item:
    """Return the item with the texts of its prompt's list as options, if it has only their letters."""
    labels = [match[1] for match in map(LABEL.fullmatch, item.options) if match]
    if not labels or len(labels) < len(item.options):
        return item
    gold = item.gold
    if not item.has_choices:  # its one option is the letter that the model should write
        alphabet = ascii_uppercase if labels[0].isupper() else ascii_lowercase
        gold, labels = alphabet.find(labels[0]), list(alphabet)
    spans = listed_options(prompt.text, labels, values)
    if not 0 <= (gold or 0) < len(spans):
        return item
    options = tuple(prompt.take(marker, end)[start - marker :] for marker, start, end in spans)
    return replace(item, options=options, gold=gold)


def is_assembled(value: Value, shown: Sequence[Value]) -> bool:
    """Return whether a value is mostly made of others, as a `query` is of a passage and a question."""
    whole = rest = spaced(value.words)
    for other in shown:
        if len(other.words) < len(value.words) and spaced(other.words) in rest:
            if "question" in other.key and value.key in ("query", "input", "prompt"):
                return True
            rest = rest.replace(spaced(other.words), " ")
    return "question" not in value.key and 3 * len(rest) < len(whole)


def shown_parts(prompt: Prompt, values: Sequence[Value], options: Sequence[str]) -> list[Part]:
    """Return the values that the prompt shows, in its order. Options are no parts, even if it lists them.

    Long values are taken first, so that a short one, such as a title, is not cut out of the passage.
    """
    everything, option_words = spaced(words_in(prompt.text)), set(map(words_in, options))
    distinct = {value.words: value for value in values if value.words}
    longest_first = sorted(distinct.values(), key=lambda value: -len(value.words))
    long_values = [value for value in longest_first if len(value.words) >= SHORTEST]
    short_values = [value for value in longest_first[len(long_values) :] if spaced(value.words) in everything]
    shown = [value for value in long_values if spaced(value.words) in everything]
    wholes = {value: prompt.take_whole(value) for value in long_values if not is_assembled(value, shown)}
    taken = [(value, part) for value, part in wholes.items() if part]
    taken += [
        (value, part) for value, whole in wholes.items() if not whole for part in prompt.take_edited(value)
    ]
    taken += [(value, part) for value in short_values if (part := prompt.take_whole(value))]
    return sorted(
        part for value, part in taken if value.words not in option_words or QUESTION_KEY.fullmatch(value.key)
    )


def fields_of(parts: Sequence[Part]) -> dict[str, str]:
    """Join the parts of each key. The longest field beside a question is its passage, whatever its key."""
    fields: dict[str, str] = {}
    for part in parts:
        fields[part.key] = f"{fields.get(part.key, '')} {part.text}".lstrip()
    others = [key for key in fields if not QUESTION_KEY.fullmatch(key)]
    if 0 < len(others) < len(fields) and not any(map(PASSAGE.fullmatch, fields)):
        passage = max(others, key=lambda key: len(fields[key]))
        if len(words_in(fields[passage])) >= SHORTEST:
            return {"context" if key == passage else key: text for key, text in fields.items()}
    return fields


def with_shared_start(item: Item) -> Item:
    """Put the start of a sentence with a blank back in the sentence. lm-eval repeats it in each option."""
    columns = zip(
        *(re.findall(rf"{UNSPACED.pattern}|\w+|\W", option) for option in item.options), strict=False
    )
    start = "".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    options = tuple(option.removeprefix(start) for option in item.options)
    return replace(item, fields={"sentence": start + item.fields["sentence"]}, options=options, source_row="")


def in_parts(item: Item, keeps_details: bool = False) -> Item:
    """Return an item of lm-eval as a question file would give it, and any other item as it is.

    A detail is a value of a few words, such as a title. It can tell two items apart, but a leak may lack it.
    """
    if not item.source_row:
        return item
    if item.kind == "blank" and item.fields["sentence"].startswith(BLANK):
        return with_shared_start(item)
    values, prompt = list(values_in(json.loads(item.source_row))), Prompt(item.prompt)
    item = with_option_texts(item, prompt, values)
    without_options = prompt.text.replace(HIDDEN, " ")
    parts = shown_parts(prompt, values, item.options)
    main = [
        part for part in parts if len(words_in(part.text)) >= SHORTEST or QUESTION_KEY.fullmatch(part.key)
    ]
    # Without a main part, the template makes the question out of details, as in "What is {a} plus {b}?".
    fields = fields_of(parts if keeps_details else main) if main else {"question": without_options}
    return replace(item, template="\n".join(f"{{{key}}}" for key in fields), fields=fields, source_row="")
