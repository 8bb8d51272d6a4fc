"""Addition: an adverb that leaves the meaning is put in. The correct answer is the same.

Known faults: an adverb inside a title that is in lower case, and "usually", which shifts the sense.
"""

from collections.abc import Mapping

from senselens.items import Item
from senselens.tasks.pairs import Pair

from .context import GAP, REFUSED, UNNATURAL, EditContext
from .sentences import Place, places
from .words import AUXILIARIES, BE, SUBJECTS, Word, stems, usual_tag, verb_of, wordset

EDIT = "an adverb is added"
NEEDS = "a sentence with room for an adverb"

# Of the adverbs without -ly, most give a place, a time or a link to another sentence.
PLAIN = wordset("just very quite rather indeed then soon")
DEGREES = wordset("very quite rather")
# These deny, doubt, restrict or judge what is said, and the judge lets some of them pass.
LOADED = wordset(
    """only hardly barely rarely scarcely nearly partly partially mostly largely mainly slightly allegedly
    supposedly reportedly purportedly apparently seemingly presumably possibly probably likely potentially
    previously formerly originally initially accidentally mistakenly wrongly falsely incorrectly unfortunately
    fortunately luckily sadly overly excessively early relatively occasionally temporarily briefly secretly
    currently recently newly presently lately"""
)
# These need an earlier event.
SEQUELS = wordset("then soon subsequently eventually finally ultimately consequently immediately promptly")
# Any other word narrows a yes/no question, and can turn its yes into a no.
EMPHATIC = wordset("actually really truly indeed genuinely")
LIKELY = 0.015  # the word's probability in the gap
ROOM = 0.3  # that of all adverbs, which is low where the sentence has no room for one
OLD_FOLLOWS, NEW_FOLLOWS = 0.95, 0.8  # how surely each sentence must follow from the other
GAPS, TRIALS = 3, 2  # per item, and per gap


def takes_adverb(before: Word, word: Word) -> bool:
    """Return whether an adverb can stand between these two words."""
    subject = before.lower in SUBJECTS or before.tag.startswith("NN")
    if word.lower in AUXILIARIES | {"be", "been", "being"} or not word.text.islower():
        return False
    if before.lower == "to":
        return verb_of(word.text, "VB") is not None
    if before.lower in ("and", "then") or before.text == ",":
        return word.tag in ("VB", "VBD", "VBZ")
    if word.tag == "JJ":
        return subject or before.lower in BE
    return word.tag.startswith("VB") and (subject or before.lower in AUXILIARIES)


def fitting_adverbs(place: Place, fillers: Mapping[str, float]) -> dict[str, float]:
    """Return the adverbs that may go in front of a word, with their probabilities in that gap."""
    adverbs = {word: p for word, p in fillers.items() if p >= LIKELY / 10 and usual_tag(word) == "RB"}
    if sum(adverbs.values()) < ROOM:
        return {}
    sentence = place.sentence
    barred = LOADED | stems(" ".join([sentence.text, *sentence.item.options]))
    if sentence.start == 0 or place.before.lower == "to":
        barred |= SEQUELS
    if place.word.tag != "JJ":
        barred |= DEGREES
    if place.word.tag != "VB" or place.before.lower == "to":
        barred |= {"just"}  # which then means "a moment ago" or "only"
    return {
        word: p
        for word, p in adverbs.items()
        if p >= LIKELY
        and word.islower()
        and word not in barred
        and (word in EMPHATIC if sentence.is_yes_no_question else word.endswith("ly") or word in PLAIN)
    }


def change(item: Item, editing: EditContext) -> Pair | str:
    gaps = [place for place in places(item) if takes_adverb(place.before, place.word)]
    editing.random(item).shuffle(gaps)
    gaps.sort(key=lambda place: not place.sentence.is_in_asking_field)
    reason = UNNATURAL if gaps else "no place for an adverb"
    for place in gaps[:GAPS]:
        sentence, old = place.sentence, place.sentence.reading()
        fitting = fitting_adverbs(place, editing.fillers(sentence.reading(place.inserting(GAP))))
        ranked = sorted(fitting, key=lambda word: (editing.used[word] > 0, -fitting[word]))
        for word in [word for word in ranked if not editing.overused(word)][:TRIALS]:
            new = sentence.reading(place.inserting(word))
            if editing.follows(old, new, NEW_FOLLOWS) and editing.follows(new, old, OLD_FOLLOWS):
                editing.used[word] += 1
                where = "" if sentence.field else ", in every option"
                edit = f"added '{word}' before '{place.word.text}'{where}"
                return Pair(item, sentence.apply(place.inserting(word)), "addition", "same", edit)
            reason = REFUSED
    return reason
