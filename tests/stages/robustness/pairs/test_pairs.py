"""The methods, with a planted judge and proposer. All items here are model-written."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.items import BLANK, Item, Statement
from senselens.stages.robustness.pairs import addition, names
from senselens.stages.robustness.pairs.context import (
    GAP,
    REFUSED,
    UNNATURAL,
    EditContext,
    Tools,
    Verdict,
    around_change,
)
from senselens.stages.robustness.pairs.make import STATEMENTS, collect
from senselens.stages.robustness.pairs.methods import METHODS
from senselens.stages.robustness.pairs.negation import reversals
from senselens.stages.robustness.pairs.sentences import key_sentences
from senselens.tasks.catalogue import find_task
from senselens.tasks.splits import load_part

MEN, WOMEN = ("Tom", "Bob", "Ivan", "Peter", "Max", "Greg"), ("Anna", "Mary", "Diana", "Fiona")
SYNONYMS = {"big": "large", "starts": "begins", "bought": "purchased", "heavy": "weighty", "bowl": "dish"}
ADVERBS = ("really", "actually", "simply", "certainly", "supposedly")
NOUNS = ("salt", "sugar", "apples", "pears", "milk")


class Planted:
    """Accepts every edit, or none, and offers the words above."""

    def __init__(self, accepts=True, offers=True):
        self.accepts, self.offers, self.batches = accepts, offers, []

    def relate(self, claims):
        self.batches.append(len(claims))
        return [Verdict(float(self.accepts), float(self.accepts)) for _ in claims]

    def fill(self, texts):
        assert all(GAP in text for text in texts)
        frames = dict(zip(names.FRAMES.values(), (MEN, WOMEN, (), ("Paris",)), strict=True))
        words = (*ADVERBS, *SYNONYMS.values(), *NOUNS, "did", "is") if self.offers else ()
        return [dict.fromkeys(frames.get(text, words), 0.7) for text in texts]

    def neighbours(self, words):
        return [{SYNONYMS[word]: 0.7} if word in SYNONYMS else {} for word in words]


def blank(sentence, options=("Tom", "Bob"), gold=0, **more):
    return Item(more.pop("row", 0), "{sentence}", {"sentence": sentence}, options, gold, "blank", **more)


def choice(question, options=("One.", "Two."), gold=0, row=0):
    return Item(row, "Question: {question}\nAnswer:", {"question": question}, options, gold)


def yes_no(question, context="It rained all day.", template="{context}\nQuestion: {question}?\nAnswer:"):
    return Item(0, template, {"context": context, "question": question}, ("no", "yes"), 1, "yes_no")


def editing_with(planted, items, seed=0):
    return EditContext(items, Tools(planted.relate, planted.fill, planted.neighbours), seed)


def run(method, items, count=100, tools=None, seed=0):
    return collect(method, editing_with(tools or Planted(), items, seed), count)


def only_pair(method, item):
    (pair,) = run(method, [item]).pairs
    return pair


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Tom thanked Bob because _ was helpful.", "Tom thanked Bob because _ was not helpful."),
        ("Tom thanked Bob because _ found the key.", "Tom thanked Bob because _ did not find the key."),
        ("Tom asked Bob because _ didn't know the way.", "Tom asked Bob because _ knew the way."),
        ("Tom asked Bob because _ can swim well.", "Tom asked Bob because _ cannot swim well."),
    ],
)
def test_subtraction_reverses_the_clause_with_the_blank(old, new):
    pair = only_pair("subtraction", blank(old))
    assert (pair.changed.prompt, pair.answer, pair.changed.gold) == (new, "unknown", None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("How to boil an egg?", "How not to boil an egg?"),
        ("How do I break a plate?", "How do I avoid breaking a plate?"),
        ("What do people eat at noon?", "What do people not eat at noon?"),
        ("In which place would a fox hide?", None),
        ("She sat down and read a book.", None),
        ("Some birds can swim well.", None),
    ],
)
def test_subtraction_is_grammatical_or_a_counted_skip(old, new):
    found = run("subtraction", [choice(old)])
    assert [pair.changed.fields["question"] for pair in found.pairs] == [new] * (new is not None)
    assert found.skipped.total() == (new is None)


def test_a_negated_yes_no_question_has_one_denial_and_flips():
    questions = set()
    for seed in range(30):
        (pair,) = run("subtraction", [yes_no("did Tom win the race")], seed=seed).pairs
        assert (pair.answer, pair.changed.gold) == ("flipped", 0)
        questions.add(pair.changed.fields["question"])
    assert questions == {
        *(f"is it {frame} that Tom won the race" for frame in ("false", "untrue", "wrong to say")),
        *(f"is it {frame} that Tom did not win the race" for frame in ("true", "the case", "correct")),
    }


def test_no_flip_is_claimed_where_the_template_asks_something_else():
    item = yes_no("did Tom win the race", template="{context}\nIs this polite? {question}?")
    assert run("subtraction", [item]).pairs == []


def test_swapping_the_options_in_the_sentence_flips_the_answer():
    pair = only_pair("swap", blank("Tom took Bob's pen because _ had none."))
    assert pair.changed == blank("Bob took Tom's pen because _ had none.", gold=1)
    assert pair.answer == "flipped"


@pytest.mark.parametrize(
    "item",
    [
        blank("The hammer broke the vase because the _ was fragile.", ("hammer", "vase")),
        blank("Tom gave Anna his coat because _ was cold.", ("Tom", "Anna")),
        choice("Name the cities.", ("He left Paris for London.", "He stayed.")),
        choice("What should I do?", ("Add salt and sugar.", "Add sugar and salt.")),
        choice("What should I do?", ("Add milk and mix.", "Add sand and mix.")),
        choice("What costs less?", ("I paid for apples and pears, respectively.", "Nothing.")),
    ],
)
def test_swap_leaves_what_it_would_spoil(item):
    assert run("swap", [item]).pairs == []


def test_people_trade_places_in_prompt_and_options_with_their_pronouns():
    pair = only_pair(
        "swap", choice("Tom lent Anna a pen. She lost it.", ("Tom was cross.", "Anna was cross."))
    )
    assert pair.changed == choice("Anna lent Tom a pen. He lost it.", ("Anna was cross.", "Tom was cross."))
    assert pair.answer == "same"


def test_joined_nouns_trade_places_in_every_option():
    pair = only_pair(
        "swap", choice("What now?", ("Put salt and sugar in a cup.", "Put salt and sugar in a hat."))
    )
    assert pair.changed.options == ("Put sugar and salt in a cup.", "Put sugar and salt in a hat.")


def test_people_from_other_items_serve_only_when_pairs_are_short():
    texts = ["Tom met Bob in town.", "Max ran. Max fell.", "Anna ran. Anna fell.", "Greg sang. Greg left."]
    items = [choice(text, row=row) for row, text in enumerate(texts)]
    few, many = run("swap", items, count=1), run("swap", items)
    assert ([pair.original.row for pair in few.pairs], few.fallbacks) == ([0], 0)
    changed = [pair.changed.fields["question"] for pair in many.pairs]
    assert changed == ["Bob met Tom in town.", "Greg ran. Greg fell.", "Max sang. Max left."]
    assert (many.fallbacks, many.skipped.total()) == (2, 1)


def test_replace_keeps_the_words_that_name_an_option_or_are_quoted():
    item = blank("The bowl fit in the box because the _ was big.", ("bowl", "box"))
    assert only_pair("replace", item).changed.prompt == "The bowl fit in the box because the _ was large."
    assert run("replace", [choice('What does the word "big" mean?')]).pairs == []


@pytest.mark.parametrize(
    "options",
    [
        (
            "Take a big pot from the shelf and fill it with sand.",
            "Take a big pot from the shelf and fill it with tea.",
        ),
        ("Pour tea slowly and with care into a big pot.", "Pour water slowly and with care into a big pot."),
    ],
)
def test_an_edit_to_what_the_options_share_is_made_in_each(options):
    changed = only_pair("replace", choice("Soup?", options)).changed
    assert changed.options == tuple(option.replace("big", "large") for option in options)


def test_addition_varies_its_words_and_adds_no_doubt():
    items = [blank(f"Tom thanked Bob because _ found key {row}.", row=row) for row in range(30)]
    found = run("addition", items)
    added = [
        (set(pair.changed.prompt.split()) - set(pair.original.prompt.split())).pop() for pair in found.pairs
    ]
    assert set(added) == set(ADVERBS) - {"supposedly"}
    assert max(map(added.count, added)) <= 3 + len(added) / 10


@pytest.mark.parametrize("method", ["addition", "subtraction", "replace", "swap"])
def test_no_pair_is_kept_against_the_judge(method):
    item = choice("He bought apples and pears.")
    assert len(run(method, [item]).pairs) == 1
    assert run(method, [item], tools=Planted(accepts=False)).skipped == {REFUSED: 1}
    assert run(method, [item], tools=Planted(offers=False)).skipped == {UNNATURAL: 1}


def test_a_twin_serves_once_and_its_options_are_lined_up():
    first = blank("Tom beat Bob as _ was fast.", group="g")
    second = blank("Tom beat Bob as _ was slow.", ("Bob", "Tom"), gold=0, group="g", row=1)
    found = run("twins", [first, second, blank("Tom saw Bob as _ passed.", row=2)])
    (pair,) = found.pairs
    assert pair.answer == "flipped" and pair.changed.options == pair.original.options
    winners = {item.prompt[-5:]: item.options[item.gold] for item in (pair.original, pair.changed)}
    assert winners == {"fast.": "Tom", "slow.": "Bob"}
    assert found.skipped == {"no twin": 1}


@pytest.mark.parametrize("method", METHODS)
def test_items_with_statements_are_skipped(method):
    item = replace(choice("Tom bought Bob a big cat."), statements=(Statement("Tom is kind."),))
    assert run(method, [item]).skipped == {STATEMENTS: 1}


def test_batches_change_no_pair():
    items = load_part(find_task("starter-blank", None), "eval").items
    tools = Planted()
    batched = run("addition", items, tools=tools)
    editing = editing_with(Planted(), items)
    one_by_one = [addition.change(item, editing) for item in random.Random(0).sample(items, len(items))]
    assert batched.pairs == sorted(
        (p for p in one_by_one if not isinstance(p, str)), key=lambda p: p.original.row
    )
    assert max(tools.batches) > 1


def test_the_judge_reads_the_words_around_the_change():
    words = [f"w{number}" for number in range(30)]
    old, new = around_change(" ".join(words), " ".join([*words[:15], "not", *words[15:]]))
    assert (old.split(), new.split()) == (words[9:21], [*words[9:15], "not", *words[15:21]])


def check_pair(pair):
    old, new = pair.original, pair.changed
    assert new.choices != old.choices and len(new.options) == len(old.options)
    assert new.prompt.count(BLANK) == old.prompt.count(BLANK) and GAP not in new.prompt
    assert new.gold == {"same": old.gold, "flipped": 1 - old.gold, "unknown": None}[pair.answer]


@pytest.mark.parametrize("task", ["starter-choice", "starter-blank", "starter-yesno"])
def test_starter_tasks_give_sound_seeded_pairs(task):
    items = load_part(find_task(task, None), "eval").items
    assert len(run("subtraction", items, count=5).pairs) == 5
    for method in METHODS:
        found = run(method, items, count=5)
        assert found == run(method, items, count=5)
        assert len({(pair.original.row, pair.edit) for pair in found.pairs}) == len(found.pairs)
        assert len({pair.original.row for pair in found.pairs}) <= 5
        for pair in found.pairs:
            check_pair(pair)


WORDS = (
    "Tom Bob Anna he her is did not can't never and or the a big bought salt sugar to how what , . ? \" é 7"
)
texts = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=12).map(" ".join)


@given(st.lists(st.tuples(texts, texts), min_size=10, max_size=10))
def test_any_text_gives_a_sound_pair_or_a_skip(drawn):
    made = [(choice(a, (b, f"{b} 7 {a}")), blank(f"{a} _ {b}"), yes_no(a, b)) for a, b in drawn]
    items = [replace(item, row=row) for row, item in enumerate(item for three in made for item in three)]
    for method in METHODS:
        found = run(method, items)
        assert len({pair.original.row for pair in found.pairs}) + found.skipped.total() == len(items)
        for pair in found.pairs:
            check_pair(pair)


@pytest.mark.parametrize("question", ["How do I can tomatoes at home?", "How do I beware of scams?"])
def test_a_verb_that_lacks_forms_is_not_negated(question):
    item = Item(0, "{question}", {"question": question}, ("with care", "in haste"), 0)
    assert [found for sentence in key_sentences(item) for found in reversals(sentence)] == []
