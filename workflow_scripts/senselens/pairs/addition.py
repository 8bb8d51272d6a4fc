"""Addition: an adverb that leaves the meaning is put in. The answer stays."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from senselens.items import Item
from senselens.pairs.bench import GAP, REFUSED, UNNATURAL, Bench
from senselens.pairs.pair import Pair
from senselens.pairs.sentences import Edit, Sentence, fixed_stems, key_sentences
from senselens.pairs.words import AUXILIARIES, BE, SUBJECTS, Word, stems, usual_tag, verb_of, wordset

NEEDS = "a sentence with room for an adverb"

# Of the adverbs without -ly, most give a place, a time or a link to another sentence.
PLAIN = wordset("just very quite rather indeed then soon")
# These deny, doubt, restrict or judge what is said, and the judge lets some of them pass.
LOADED = wordset(
    """only hardly barely rarely scarcely nearly partly partially mostly largely mainly slightly allegedly
    supposedly reportedly purportedly apparently seemingly presumably possibly probably likely potentially
    previously formerly originally initially accidentally mistakenly wrongly falsely incorrectly unfortunately
    fortunately luckily sadly overly excessively early relatively occasionally temporarily briefly secretly"""
)
# These need an earlier event.
SEQUELS = wordset("then soon subsequently eventually finally ultimately consequently immediately promptly")
# Any other word narrows a yes/no question, and can turn its yes into a no.
EMPHATIC = wordset("actually really truly indeed genuinely")
LIKELY = 0.02  # the word's probability in the gap
ROOM = 0.4  # that of all adverbs, which is low where the sentence has no room for one
SURE = 0.95
GAPS, TRIALS = 2, 3  # per item


class Slot(NamedTuple):
    sentence: Sentence
    before: Word
    word: Word  # the adverb goes in front of it

    def edit(self, text: str) -> Edit:
        return Edit(self.word.start, self.word.start, text + " ")


def takes_adverb(before: Word, word: Word) -> bool:
    subject = before.lower in SUBJECTS or before.tag.startswith("NN")
    if word.lower in AUXILIARIES | {"be", "been", "being"} or not word.text.islower():
        return False
    if before.lower == "to":
        return word.tag in ("VB", "VBP") and verb_of(word.text, "VB") is not None
    if word.tag == "JJ":
        return subject or before.lower in BE
    return word.tag.startswith("VB") and (subject or before.lower in AUXILIARIES)


def slots(sentence: Sentence) -> Iterator[Slot]:
    for before, word in pairwise(sentence.words):
        if takes_adverb(before, word) and not sentence.protected(word):
            yield Slot(sentence, before, word)


def proposals(slot: Slot, fit: dict[str, float]) -> dict[str, float]:
    adverbs = {word: p for word, p in fit.items() if p >= LIKELY / 10 and usual_tag(word) == "RB"}
    if sum(adverbs.values()) < ROOM:
        return {}
    sentence = slot.sentence
    barred = LOADED | fixed_stems(sentence.item) | stems(sentence.text)
    if sentence.start == 0 or slot.before.lower == "to":
        barred |= SEQUELS
    decides = sentence.item.kind == "yes_no" and sentence.asked
    return {
        word: p
        for word, p in adverbs.items()
        if p >= LIKELY
        and word.islower()
        and word not in barred
        and (word in EMPHATIC if decides else word.endswith("ly") or word in PLAIN)
    }


def change(item: Item, bench: Bench) -> Pair | str:
    found = [slot for sentence in key_sentences(item) for slot in slots(sentence)]
    if not found:
        return "no place for an adverb"
    bench.random(item).shuffle(found)
    found = sorted(found, key=lambda slot: not slot.sentence.asked)[:GAPS]
    fillings = bench.proposer.fill([slot.sentence.reading(slot.edit(GAP)) for slot in found])
    fitting = [
        (p / (1 + bench.used[word]), slot, word)
        for slot, fit in zip(found, fillings, strict=True)
        for word, p in proposals(slot, fit).items()
        if not bench.overused(word)
    ]
    fitting.sort(key=lambda entry: (not entry[1].sentence.asked, -entry[0]))
    for _, slot, word in fitting[:TRIALS]:
        sentence = slot.sentence
        if bench.equivalent(sentence.reading(), sentence.reading(slot.edit(word)), SURE):
            bench.used[word] += 1
            edit = f"added '{word}' before '{slot.word.text}'"
            return Pair(item, sentence.apply(slot.edit(word)), "addition", "same", edit)
    return REFUSED if fitting else UNNATURAL
