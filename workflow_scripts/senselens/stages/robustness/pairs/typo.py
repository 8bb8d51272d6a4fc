"""Typo: slips of the keyboard in the question, in any language. The correct answer is the same.

Short words, words in capitals and words that are in a choice are left alone. In Chinese or Japanese, a
character is doubled, but no numeral or negation.
"""

import random
import re
from dataclasses import replace

from senselens.items import BLANK, UNSPACED, Item
from senselens.tasks.pairs import Pair

from .context import EditContext
from .sentences import question_field

EDIT = "the question has typos"
NEEDS = "a question with a word that none of its choices has"

KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0981-\u0df3"  # accents, and Arabic and Indic vowel signs
WORD = re.compile(rf"(?:(?!{UNSPACED.pattern})[^\W\d_]|[{MARKS}])+|(?=[^\W\d]){UNSPACED.pattern}")
# Doubling a numeral or a negation changes the question.
DECISIVE = "零〇一二两三四五六七八九十百千万亿半不没无非未别"
SHORTEST = 4  # letters. A slip in a shorter word, such as "not", too often makes another word.
WORDS_PER_SLIP = 8


def slip(word: str, draw: random.Random) -> str:
    """Return the word with an inner letter doubled, dropped, swapped with the next, or missed by one key."""
    if len(word) == 1:  # a Chinese character, say: dropping or moving it would change the meaning
        return word * 2
    at = draw.randrange(1, len(word) - 1)
    keys = next((row for row in KEYBOARD if word[at] in row), "")
    beside = [key for key in keys if abs(keys.index(key) - keys.index(word[at])) == 1]
    slips = [word[at] * 2 + word[at + 1], word[at + 1], word[at + 1] + word[at]]
    slips += [draw.choice(beside) + word[at + 1]] if beside else []
    return word[:at] + draw.choice([typed for typed in slips if typed != word[at : at + 2]]) + word[at + 2 :]


def change(item: Item, editing: EditContext) -> Pair | str:
    field = question_field(item)
    if field is None:
        return "no question"
    text, draw = item.fields[field], editing.random(item)
    protected = {word.casefold()[:SHORTEST] for option in item.options for word in WORD.findall(option)}
    words = [
        word
        for word in WORD.finditer(text)
        if (len(word[0]) >= SHORTEST or UNSPACED.match(word[0]))
        and word[0].casefold()[:SHORTEST] not in protected
        and word[0] not in DECISIVE
        and not (word[0].isupper() and not text.isupper())  # such as VIII or NATO
    ]
    if item.kind in ("blank", "ending"):  # the text after the blank is what is scored
        words = [word for word in words if word.start() < text.index(BLANK)] or words
    if not words:
        return "no word that is long enough and in none of the choices"
    edits: list[str] = []
    for word in sorted(
        draw.sample(words, 1 + len(words) // WORDS_PER_SLIP), key=lambda match: -match.start()
    ):
        typed = slip(word[0], draw)
        text = text[: word.start()] + typed + text[word.end() :]
        edits.insert(0, f"{word[0]} → {typed}")
    return Pair(item, replace(item, fields={**item.fields, field: text}), "typo", "same", "; ".join(edits))
