"""Replace: one word gives way to another of the same meaning. The correct answer is the same.

Known faults: a word of a fixed term ("united countries"), and a synonym in another sense.
"""

from collections.abc import Mapping
from itertools import pairwise

from senselens.items import Item
from senselens.tasks.pairs import Pair

from .context import GAP, REFUSED, UNNATURAL, EditContext
from .sentences import SHORTEST, Place, Sentence, places
from .words import (
    AUXILIARIES,
    DETERMINERS,
    Word,
    lemmas,
    shared_start,
    stems,
    suits_article,
    usual_tag,
    wordset,
)

EDIT = "a word is replaced by a synonym"
NEEDS = "a sentence with a common word that has a synonym"

FORMS = {"VBN": "VBD", "VBP": "VB"}  # the lexicon does not tell these apart
TAGS = wordset("NN NNS VB VBD VBG VBZ JJ JJR JJS RB")
# Their neighbours differ in degree, time or logic, which the judge overlooks.
STRUCTURAL = AUXILIARIES | wordset(
    """be been being having doing done not never also too only even still just so very more most less least
    much many few several other same own such first last next then now there here back again ever always
    instead rather lot often usually sometimes rarely tiny huge enormous massive giant gigantic immense"""
)
# Each of these verbs has its own patterns of objects and particles, which a synonym does not share.
PATTERN_VERBS = wordset(
    "keep stay give get make take put let go come set turn hold bring leave tell show look"
)
PARTICLES = wordset("off out up down away over")
NEAR = 0.43  # the least cosine of the two words
NEARER = 0.58  # the same where the word decides: in a yes/no question, or as a comparative
LIKELY = 0.0005  # the new word's probability in the gap
AS_LIKELY = 0.004  # and its ratio to the old word's, which is small in a set phrase
SURE_ALONE, SURE = 0.9, 0.95  # the judge's, of the two words and of the two sentences
SYNONYMS = 2  # per word
CANDIDATES, GAPS = 8, 3  # per item


def merged_tag(tag: str) -> str:
    """Return a part of speech, with the verb forms that the lexicon confuses counted as one."""
    return FORMS.get(tag, tag)


def is_in_pattern(verb: Word, sentence: Sentence) -> bool:
    """Return whether a verb has a particle, as in "keep paint off", or two objects, as in "hand a child a
    toy".
    """
    following = [word for word in sentence.words if word.start > verb.start][:4]
    has_two_objects = any(
        word.tag.startswith(("NN", "PRP")) and next_word.lower in DETERMINERS
        for word, next_word in pairwise(following)
    )
    has_particle = not PARTICLES.isdisjoint(word.lower for word in following)
    return has_two_objects or has_particle or bool(PATTERN_VERBS.intersection(lemmas(verb.text, "VERB")))


def is_replaceable(place: Place) -> bool:
    """Return whether a word is an ordinary one that the answer does not hang on."""
    sentence, _, word = place
    if not (word.text.isalpha() and word.text.islower() and merged_tag(word.tag) in TAGS):
        return False
    if word.tag.startswith("VB") and is_in_pattern(word, sentence):
        return False
    # The prompt must go on calling a short option by the same name.
    option_words = stems(
        " ".join(option for option in sentence.item.options if len(option.split()) <= SHORTEST)
    )
    repeated = sum(other.lower == word.text for other in sentence.words) > 1
    return not (word.text in STRUCTURAL or stems(word.text) & option_words or repeated)


def synonyms(place: Place, near: Mapping[str, float], editing: EditContext) -> list[str]:
    """Return the word's nearest neighbours that have its part of speech and inflection."""
    present = stems(" ".join([place.sentence.text, *place.sentence.item.options]))
    decides = place.word.tag == "JJR" or place.sentence.is_yes_no_question
    return [
        new
        for new, cosine in near.items()
        if cosine >= (NEARER if decides else NEAR)
        and new not in STRUCTURAL
        and not (place.word.tag.startswith("VB") and PATTERN_VERBS.intersection(lemmas(new, "VERB")))
        and merged_tag(usual_tag(new)) == merged_tag(place.word.tag)
        and shared_start([new, place.word.text]) < 4  # another spelling or form of the same word
        and not stems(new) & present
        and suits_article(place.before.lower, new)
        and not editing.overused(new)
    ][:SYNONYMS]


def alike_out_of_context(
    candidates: list[tuple[Place, str]], editing: EditContext
) -> list[tuple[Place, str]]:
    """Return the candidates whose old and new word follow from each other with no sentence around them.

    A long shared sentence would hide their difference.
    """
    for step in (1, -1):
        claims = [(place.word.text, new)[::step] for place, new in candidates]
        verdicts = editing.tools.relate([(first, second) for first, second in claims])
        judged = zip(candidates, verdicts, strict=True)
        candidates = [candidate for candidate, verdict in judged if verdict.entailment >= SURE_ALONE]
    return candidates


def change(item: Item, editing: EditContext) -> Pair | str:
    replaceable = list(filter(is_replaceable, places(item)))
    near = editing.tools.neighbours([place.word.text for place in replaceable])
    ranked = [
        ((not place.sentence.is_in_asking_field, editing.used[new] > 0, -cosines[new]), place, new)
        for place, cosines in zip(replaceable, near, strict=True)
        for new in synonyms(place, cosines, editing)
    ]
    ranked.sort(key=lambda entry: entry[0])
    reason = REFUSED if ranked else "no word with a near synonym"
    for place, new in alike_out_of_context([entry[1:] for entry in ranked[:CANDIDATES]], editing)[:GAPS]:
        sentence, old = place.sentence, place.word.text
        fillers = editing.fillers(sentence.reading(place.replacing(GAP)))
        if fillers.get(new, 0) < max(LIKELY, AS_LIKELY * fillers.get(old, 0)):
            reason = UNNATURAL
        elif editing.equivalent(sentence.reading(), sentence.reading(place.replacing(new)), SURE):
            editing.used[new] += 1
            edit = f"{old} → {new}" + ("" if sentence.field else ", in every option")
            return Pair(item, sentence.apply(place.replacing(new)), "replace", "same", edit)
    return reason
