"""Replace: one word gives way to another of the same meaning. The answer stays."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from senselens.items import Item
from senselens.pairs.bench import GAP, REFUSED, UNNATURAL, Bench
from senselens.pairs.pair import Pair
from senselens.pairs.sentences import Edit, Sentence, fixed_stems, key_sentences, option_sentences
from senselens.pairs.words import AUXILIARIES, Word, stems, suits_article, usual_tag, wordset

NEEDS = "a sentence with a common word that has a synonym"

FORMS = {"VBN": "VBD", "VBP": "VB"}  # the lexicon does not tell these apart
TAGS = wordset("NN NNS VB VBD VBG VBZ JJ JJR JJS RB")
# Their neighbours differ in degree, time or logic, which the judge overlooks.
STRUCTURAL = AUXILIARIES | wordset(
    """be been being having doing done not never also too only even still just so very more most less least
    much many few several other same own such first last next then now there here back again ever always
    often usually sometimes rarely tiny huge enormous massive giant gigantic immense"""
)
NEAR, NEARER = 0.45, 0.55  # cosines of the two words: the least, and what is tried first
LIKELY = 0.01  # the new word's probability in the gap
AS_LIKELY = 0.05  # and its ratio to the old word's, which is small in a set phrase
SURE = 0.95
GAPS, TRIALS = 3, 2  # per item


class Target(NamedTuple):
    sentence: Sentence
    word: Word
    synonyms: dict[str, float]

    def edit(self, text: str) -> Edit:
        return Edit(self.word.start, self.word.end, text)


def form(tag: str) -> str:
    return FORMS.get(tag, tag)


def targets(sentence: Sentence, bench: Bench) -> Iterator[Target]:
    """The words that could go, each with its neighbours of the same part of speech and inflection."""
    item, present = sentence.item, stems(sentence.text)
    fixed = stems(item.prompt) if sentence.field is None else fixed_stems(item)
    for before, word in zip(sentence.words, sentence.words[1:], strict=False):
        if not (word.text.isalpha() and word.text.islower() and form(word.tag) in TAGS):
            continue
        repeated = sum(bool(stems(other.text) & stems(word.text)) for other in sentence.words) > 1
        if word.text in STRUCTURAL or stems(word.text) & fixed or repeated or sentence.protected(word):
            continue
        synonyms = {
            new: cosine
            for new, cosine in bench.proposer.neighbours(word.text).items()
            if cosine >= NEAR
            and new.islower()
            and new not in STRUCTURAL
            and form(usual_tag(new)) == form(word.tag)
            and len(commonprefix([new, word.text])) < 4  # another spelling or form of the same word
            and not stems(new) & (fixed | present)
            and suits_article(before.lower, new)
            and not bench.overused(new)
        }
        if synonyms:
            yield Target(sentence, word, synonyms)


def change(item: Item, bench: Bench) -> Pair | str:
    sentences = key_sentences(item) + option_sentences(item)
    found = [target for sentence in sentences for target in targets(sentence, bench)]
    if not found:
        return "no word with a near synonym"
    bench.random(item).shuffle(found)
    found.sort(key=lambda target: (not target.sentence.asked, max(target.synonyms.values()) < NEARER))
    found = found[:GAPS]
    fillings = bench.proposer.fill([target.sentence.reading(target.edit(GAP)) for target in found])
    fitting = [
        (cosine, target, new)
        for target, fit in zip(found, fillings, strict=True)
        for new, cosine in target.synonyms.items()
        if fit.get(new, 0) >= max(LIKELY, AS_LIKELY * fit.get(target.word.text, 0))
    ]
    fitting.sort(key=lambda entry: (not entry[1].sentence.asked, bench.used[entry[2]], -entry[0]))
    trials = 0
    for _, target, new in fitting[: 3 * TRIALS]:
        sentence, old = target.sentence, target.word.text
        # Alone, the two words cannot hide their difference behind a long shared sentence.
        if trials == TRIALS or not bench.equivalent(old, new, SURE):
            continue
        trials += 1
        if bench.equivalent(sentence.reading(), sentence.reading(target.edit(new)), SURE):
            bench.used[new] += 1
            edit = f"{old} → {new}" + ", in every option" * (sentence.field is None)
            return Pair(item, sentence.apply(target.edit(new)), "replace", "same", edit)
    return REFUSED if fitting else UNNATURAL
