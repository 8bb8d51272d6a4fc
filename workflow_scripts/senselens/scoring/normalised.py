"""The default comparison for a user's own questions: whether a line gives the same answer as the key.

Where a rule cannot tell a right answer from a wrong one, as with "Paris, France" and "Paris, Texas", the
answer counts as wrong.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from senselens.items import UNSPACED, VERSION_MARK

SAME_CHARACTERS = str.maketrans("’‘−–‐⁄", "''---/", "\u200b\ufeff\xad")
SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹⁺⁻ⁿⁱ]+")
# A subscript is an ordinary digit in H₂O, but not after a digit, as in 101₂.
SUBSCRIPT_OR_FRACTION = re.compile(r"(?<=[0-9])(?=[₀-₉¼-¾⅐-⅞])")
# A number's ! is a factorial.
LAST_PUNCTUATION = re.compile(r"(?<![0-9!])!+$|[.,;:?。।]$")
WRAPPED = re.compile(
    r"""\*\*(.+)\*\*|\*(.+)\*|`(.+)`|\$(.+)\$|"(.+)"|'(.+)'|[“„«»](.+)[”“«»]|[「『《](.+)[」』》]"""
    r"|\\boxed\{(.+)\}"
    # But the interval (0, 1) is not [0, 1], and an accountant's (5) is not 5.
    r"|(?!\([$\d.]+\))[(\[]([^,()\[\]]+)[)\]]"
)
MOST_WRAPPERS = 8

NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥₹]?) ?(?P<late_sign>-?)"
    r"(?:(?P<point>(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d+)?|\.\d+)"
    r"|(?P<comma>(?:[1-9]\d{0,2}(?:[. ]\d{3})+|\d+),\d+))"
    r"(?P<exponent>[eE][-+]?\d{1,9})? ?(?:(?P<late_currency>[$€£¥₹])|(?P<unit>(?:[%°]|[^\W\d_])\D*))?"
)
NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
VERSION = re.compile(rf"(?i)(?:{VERSION_MARK}|v)(\d+\.\d+)")

# "A" is no article in "A major", "A positive" or "A B C".
ARTICLE = re.compile(
    r"(?i:the |an )|(?:a |A (?!(?i:major|minor|flat|sharp|natural|positive|negative|plus|minus|levels?)$))"
    r"(?!(?:and|or|to|is) |(?i:flat|sharp) m..or$)(?=[^\W\d_][\w-])"
)
# These may start a name, as in "El Salvador", so a key keeps them.
OTHER_ARTICLE = re.compile(r"(?i:(?:der|die|das|le|la|les|il) |l')|(?:el|los|las) ")
# In these symbols, case changes the meaning: Mg is not mg, and CO is not Co.
CASED_SYMBOL = re.compile(r"(?<![^\W\d])(?:[mM](?:g|m|W|V|J|Hz|Pa)|[MGT][bB]|C[oO])(?![^\W\d])")

SENTENCE_END = re.compile(r"[.!।][\"”*]* |。")
CLAUSE_END = re.compile(r"[,;] ?| [-—] | \(| (?=because )")
EXPLANATION = re.compile(
    r"(?i)(because|since|as(?! well)|so|which|who|where|it|this|that|there|he|she|they|we|of course)\b"
)
# As in "Rome, the capital of Italy", or the same in Chinese. Only a list has "and" or more commas.
DESCRIPTION = re.compile(r"(?!.*(\b(and|or)\b|[,、和或与]))((the|an?) [a-z]|.*(的|是|因为))")
SECOND_THOUGHT = re.compile(r"(?i)(or|and|no[,.!]|no (it|that)|wait|actually|maybe|perhaps)(?!\w)|或|不对")
# As in "5, so the answer is 7", where the first number only starts the reasoning.
FURTHER_STEP = re.compile(r"(?i)(so|which|then|next|now|that|this)\b|.*\banswer is\b")
YES_OR_NO = ("yes", "no", "true", "false")


class Number(NamedTuple):
    value: Decimal
    currency: str
    unit: str  # such as % or km


def plain_characters(text: str) -> str:
    """Return the text in Unicode's NFKC form, except that 10² becomes 10^2, and 1½ becomes 1 1/2."""
    text = SUBSCRIPT_OR_FRACTION.sub(" ", SUPERSCRIPTS.sub(r"^\g<0>", text))
    return " ".join(unicodedata.normalize("NFKC", text).translate(SAME_CHARACTERS).split())


def unwrapped(text: str) -> str:
    """Return the text without its last punctuation, and without quotes or emphasis around it."""
    text = re.sub(r"\b(?:[^\W\d_]\. ?)+[^\W\d_]\.", lambda initials: re.sub("[. ]", "", initials[0]), text)
    inner = text
    for _ in range(MOST_WRAPPERS):
        inner = LAST_PUNCTUATION.sub("", inner).strip()
        if wrapped := WRAPPED.fullmatch(inner):
            inner = next(filter(None, wrapped.groups())).strip()
    return inner or text


def folded(text: str) -> str:
    """Return the text without case, commas, the dots of abbreviations, and spaces around symbols."""
    text = re.sub(r"(?<=[^\W\d_])\.(?= )|,(?= ?\w)|(?<=[^\W\d_]{2})-(?=[^\W\d_]{2})", " ", text.casefold())
    return re.sub(r" ?([^\w .]) ?", r"\1", " ".join(text.split()))


def number_in(text: str) -> Number | None:
    """Return the number that the text is, if it is one. 3,400 has thousands, and 3,5 a decimal comma."""
    if text.casefold() in NUMBER_WORDS:
        return Number(Decimal(NUMBER_WORDS.index(text.casefold())), "", "")
    parts = NUMBER.fullmatch(text)
    if not parts or (parts["sign"] and parts["late_sign"]):
        return None
    if parts["point"]:
        digits = re.sub("[, ]", "", parts["point"])
    else:
        digits = re.sub("[. ]", "", parts["comma"]).replace(",", ".")
    value = Decimal(parts["sign"] + parts["late_sign"] + digits + (parts["exponent"] or ""))
    unit = re.sub("^per ?cent$", "%", folded(parts["unit"] or ""))
    return Number(value, parts["currency"] or parts["late_currency"] or "", unit)


def spellings(text: str, *articles: re.Pattern[str]) -> set[str]:
    """Return the folded text, with and without its first article."""
    starts = [article.end() for pattern in articles if (article := pattern.match(text))]
    return {folded(unwrapped(text[start:])) or text for start in (0, *starts)}


def is_same(answer: str, key: str) -> bool:
    """Return whether an answer equals the key: as a version, as a number, or as text in any spelling."""
    if version := VERSION.fullmatch(key):  # 3.10 is not 3.1
        return VERSION.sub(r"\1", answer) == version[1]
    answer_symbols, key_symbols = CASED_SYMBOL.findall(answer), CASED_SYMBOL.findall(key)
    if answer_symbols and key_symbols and answer_symbols != key_symbols:
        return False
    answer_number, key_number = number_in(answer), number_in(key)
    if answer_number and key_number:
        currencies = {answer_number.currency, key_number.currency} - {""}
        is_same_amount = (answer_number.value, answer_number.unit) == (key_number.value, key_number.unit)
        return is_same_amount and len(currencies) < 2
    return not spellings(answer, ARTICLE, OTHER_ARTICLE).isdisjoint(spellings(key, ARTICLE))


def ends_a_sentence(before: str, after: str) -> bool:
    """Return whether a full stop ends the answer, as it does not in "3. Oktober" or "A. Lincoln"."""
    if EXPLANATION.match(after):
        return True
    if SECOND_THOUGHT.match(after) or before == "1":  # which starts a numbered list
        return False
    sentence = SENTENCE_END.split(after)[0]
    words = len(re.findall(r"[^\W\d_]+", sentence)) + len(UNSPACED.findall(sentence)) // 2
    return words > 2 or unwrapped(sentence) in ("", before)


def ends_a_clause(before: str, after: str) -> bool:
    """Return whether an explanation follows a comma, and not more of the answer, as in "1, 2 and 3"."""
    if SECOND_THOUGHT.match(after):
        return False
    if before.casefold() in YES_OR_NO:
        return unwrapped(CLAUSE_END.split(after)[0]).casefold() not in YES_OR_NO
    is_described = DESCRIPTION.match(SENTENCE_END.split(after)[0]) and not re.match("(?i)an? ", before)
    return bool(is_described or EXPLANATION.match(after))


def leads_to_another_number(before: str, after: str) -> bool:
    """Return whether a number is only a step of a calculation, as in "12, which doubled is 24"."""
    later_numbers = re.findall(r"-?\d(?:[\d,.]*\d)?", after)
    if not (later_numbers and FURTHER_STEP.match(after) and (first := number_in(before))):
        return False
    last = number_in(later_numbers[-1])
    return last is None or last.value != first.value


def answers_in(line: str) -> Iterator[str]:
    """Yield the whole line, and each start of it after which the model only explains itself."""
    yield unwrapped(line)
    sentences = ((line[: end.end()].rstrip(), line[end.end() :]) for end in SENTENCE_END.finditer(line))
    clauses = ((line[: end.start()], line[end.end() :]) for end in CLAUSE_END.finditer(line))
    for parts, is_end in ((sentences, ends_a_sentence), (clauses, ends_a_clause)):
        for start, after in parts:
            if is_end(before := unwrapped(start), after) and not leads_to_another_number(before, after):
                yield before


def gives_answer(line: str, key: str) -> bool:
    """Return whether the line that a model wrote gives the accepted answer `key`."""
    key = unwrapped(plain_characters(key))
    return any(answer and is_same(answer, key) for answer in answers_in(plain_characters(line)))
