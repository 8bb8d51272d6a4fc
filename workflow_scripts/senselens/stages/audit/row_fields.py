"""The texts in one row of the corpus, whatever its keys, and whether they make a document."""

import re
from collections import Counter
from typing import Any, Literal

from senselens.tasks.text_files.values import (
    FEWEST_IDS,
    SPEAKER_KEYS,
    is_chat,
    nested_json,
    text_in_bytes,
    token_ids,
)

from .letters import words

TEXT_KEYS = frozenset(("text", "content", "value", "question", "prompt", "instruction"))
ANSWER_KEY = re.compile(r"(?i).*(answer|target|output|result|solution|response).*|a")
DATA_OPENINGS = frozenset(["", *"[{-0123456789"])  # of a string that may be empty, JSON or token ids
FEWEST_WORDS = 4  # under any other key, a shorter text is a name, a date or an address
FEWEST_BESIDE_EMPTY_TEXT = 20  # words. Beside an empty `text`, anything shorter is a title or a note.
# A text has at most so many tokens for each word, and so many distinct ones. A title beside token ids has
# too few words to be their text.
TOKENS_PER_WORD, DISTINCT_TOKENS_PER_WORD = 10, 3


def fewest_words_in(ids: list[int]) -> int:
    """Return how many words the text of these token ids has at least. The commonest id may be padding."""
    counts = Counter(ids)
    unpadded = len(ids) - max(counts.values())
    return max(1, unpadded // TOKENS_PER_WORD, len(counts) // DISTINCT_TOKENS_PER_WORD)


class RowFields:
    """A row's texts in the order of their keys' names, so the order in which they were saved plays no part.

    For example, {"q": "Why?", "chat": [{"role": "user", "content": "Hi"}]} has the texts "Hi" and "Why?".
    """

    def __init__(self, row: Any) -> None:
        self.texts: list[str] = []
        self.has_text_key = False
        self.has_empty_text = isinstance(row, dict) and not str(row.get("text", "absent") or "").strip()
        self.words_in_ids = 0  # that its longest list of token ids stands for, at least
        if isinstance(row, dict):
            self.add_object(row)
        elif isinstance(row, list) and not token_ids(row):  # the cells of a sheet, or the turns of a chat
            for value in row:
                self.add(value, "")
        else:
            self.add(row, "text")

    def add(self, value: Any, key: str) -> None:
        """Collect the texts in a value of any type. `key` is the nearest key above it."""
        if isinstance(value, str):
            self.add_string(value, key)
        elif isinstance(value, dict):
            self.add_object(value)
        elif isinstance(value, (list, tuple)):
            self.add_list(list(value), key)
        elif isinstance(value, bytes):
            self.add(text_in_bytes(value), key)
        elif type(value) in (int, float) and ANSWER_KEY.fullmatch(key):
            self.texts.append(str(value).removesuffix(".0"))

    def add_object(self, values: dict[str, Any]) -> None:
        for key in sorted(values):
            value = values[key]
            if type(value) is str and value.lstrip()[:1] not in DATA_OPENINGS and key not in SPEAKER_KEYS:
                self.texts.append(value)  # as `add` would do, but this is most of a scan's rows
                self.has_text_key |= key in TEXT_KEYS
            elif key not in SPEAKER_KEYS or not is_chat([values]):
                self.add(value, key)

    def add_list(self, values: list[Any], key: str) -> None:
        if len(ids := token_ids(values)) >= FEWEST_IDS:
            self.words_in_ids = max(self.words_in_ids, fewest_words_in(ids))
        elif all(isinstance(value, str) for value in values):  # sentences, words or choices
            self.add_string("\n".join(values), key)
        else:
            for value in values:
                self.add(value, key)

    def add_string(self, text: str, key: str) -> None:
        if ids := token_ids(text):
            self.words_in_ids = max(self.words_in_ids, fewest_words_in(ids))
            return
        if (nested := nested_json(text)) is not None:
            self.add(nested, key)
            if key not in TEXT_KEYS or is_chat(nested):  # or else it is a document that is JSON
                return
        if text.strip():
            self.texts.append(text)
            self.has_text_key |= key in TEXT_KEYS

    def longest_texts(self) -> list[str]:
        """Return the texts that may be the document: all turns of a chat, or else the longest field."""
        return self.texts if self.has_text_key else sorted(self.texts, key=len)[-1:]

    def kind(self) -> Literal["document", "token ids", "empty"]:
        """Return what the row is. An `id` or a short `prompt` beside token ids makes no document."""
        if self.has_text_key and not self.words_in_ids:
            return "document"
        fewest = 1 if self.has_text_key else FEWEST_BESIDE_EMPTY_TEXT if self.has_empty_text else FEWEST_WORDS
        needed = max(fewest, self.words_in_ids)
        if len(words(" ".join(text[: 100 * needed] for text in self.longest_texts()))) >= needed:
            return "document"
        return "token ids" if self.words_in_ids else "empty"
