"""The generated tasks, and the names of all tasks that carry parameters."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from senselens.errors import UserError
from senselens.tasks.catalogue import find_task
from senselens.tasks.reasoning import deduction, kth
from senselens.tasks.splits import load_part, read_source


@cache
def items_of(name, split="eval", seed=0):
    return read_source(find_task(name, seed=seed), split).items


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kth-k5-s4", "k from 1 to 4"),
        ("kth-k0-s4", "k from 1 to 4"),
        ("kth-k1-s1", "s from 2 to 64"),
        ("kth-k1-s65", "s from 2 to 64"),
        ("deduction-d3-s3", "at least 4"),
        ("deduction-d9-s20", "d up to 8"),
        ("entailmentbank-d0-s4", "d of at least 1"),
        ("proofwriter-d1-s4", "data_dir"),
        ("entailmentbank-d1-s4", "data_dir"),
        ("deducton-d2-s12", "Did you mean 'deduction-d2-s12'"),
        ("kth-k02-s16", "Did you mean 'kth-k2-s16'"),
        ("kth-2-16", "Did you mean 'kth-k2-s16'"),
        ("winograde", "Did you mean 'winogrande'"),
    ],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(UserError, match=message):
        find_task(name)


def test_settings_hold_only_what_a_task_uses():
    for name in ("piqa", "starter-blank"):
        assert find_task(name, seed=1) == find_task(name, seed=2)
    for name in ("kth-k2-s4", "deduction-d1-s4"):
        assert find_task(name, "here") == find_task(name, "there")
        assert items_of(name, seed=1) != items_of(name, seed=2)
        assert items_of(name, seed=1) == read_source(find_task(name, seed=1), "eval").items


@settings(max_examples=10)
@given(st.integers(2, 64).flatmap(lambda size: st.tuples(st.integers(1, size), st.just(size))))
def test_kth_trees(shape):
    k, size = shape
    items = read_source(find_task(f"kth-k{k}-s{size}"), "eval").items
    assert len(items) == 1024
    for item in items[:50]:
        numbers = sorted(map(int, item.options))
        assert len(set(numbers)) == size and numbers[0] >= 10 and numbers[-1] <= 99
        assert int(item.options[item.gold]) == numbers[k - 1]
        assert item.options == tuple(statement.text for statement in item.statements)
        for text, height, rank, _ in item.statements:
            assert numbers[rank] == int(text)
            assert height == (0 if rank < k - 1 else 1 if rank == k - 1 else None)


def test_kth_prompt():
    item = items_of("kth-k2-s3")[0]
    assert item.prompt == f"List: {' '.join(item.options)}\n2nd smallest:"
    ordinals = [kth.ordinal(k) for k in (1, 3, 4, 11, 12, 13, 21, 62)]
    assert ordinals == ["1st", "3rd", "4th", "11th", "12th", "13th", "21st", "62nd"]


@pytest.mark.parametrize(("size", "training"), [(2, 90 * 89 // 2 - 1024), (3, 65536)])
def test_kth_lists_are_apart_as_sets(size, training):
    spec = find_task(f"kth-k1-s{size}")
    lists = [
        frozenset(item.options) for split in ("eval", "train") for item in read_source(spec, split).items
    ]
    assert len(lists) == len(set(lists)) == 1024 + training


def proofs(sentences, person, trait):
    """Read the English and chain forward: every derivation about the trait, as (adverb, sentences used)."""
    rules, derived = [], []
    for sentence in sentences:
        if rule := re.fullmatch(r"Anyone who is (\w+ \w+) is (\w+ \w+)\.", sentence):
            rules.append((sentence, *rule.groups()))
        else:
            who, what = re.fullmatch(r"[\w ]+ that (\w+) is (\w+ \w+)\.", sentence).groups()
            derived.append((who, what, [sentence]))
    for who, what, used in derived:  # the list grows as it is walked
        derived += [(who, then, [*used, rule]) for rule, given, then in rules if given == what]
    return [
        (what.split()[0], used) for who, what, used in derived if (who, what.split()[1]) == (person, trait)
    ]


@settings(max_examples=8)
@example(8, 64, 0)
@given(st.integers(0, 5), st.integers(2, 16), st.integers(0, 99))
def test_deduction_has_one_proof_which_no_negation_changes(depth, size, seed):
    size = max(size, depth + 1)
    for item in read_source(find_task(f"deduction-d{depth}-s{size}", seed=seed), "eval").items[:20]:
        person, adverb, trait = re.fullmatch(r"(\w+) is (\w+) (\w+)\.", item.fields["question"]).groups()
        sentences = [statement.text for statement in item.statements]
        assert len(set(sentences)) == size
        ((proved_sign, used),) = proofs(sentences, person, trait)
        assert item.options[item.gold] == str(proved_sign == adverb)
        assert len(used) == depth + 1
        for place, (text, height, _, negated) in enumerate(item.statements):
            assert height == (used.index(text) if text in used else None)
            if height is None:
                assert negated not in (None, text)
                changed = [*sentences[:place], negated, *sentences[place + 1 :]]
                assert proofs(changed, person, trait) == [(proved_sign, used)]


def test_deduction_splits_are_balanced_and_apart_in_the_smallest_space():
    evaluation, training = (load_part(find_task("deduction-d0-s2"), part).items for part in ("eval", "train"))
    assert (len(evaluation), len(training)) == (1024, 8192)
    for items in (evaluation, evaluation[:10], training):
        assert 2 * sum(item.gold for item in items) == len(items)
    facts = [
        frozenset(re.findall(r"\w+ is \w+ \w+\.", item.prompt.split("\n")[0]))
        for item in evaluation + training
    ]
    assert len(set(facts)) == len({item.group for item in evaluation + training}) == 1024 + 8192


def test_deduction_words_are_half_of_each_length():
    for words in (deduction.NAMES, deduction.TRAITS):
        assert sorted(map(len, set(words))) == [4] * (len(words) // 2) + [5] * (len(words) // 2)


def best_auc(features, labels):
    """How well a line or a tree, fitted to one half, tells the labels of the other."""
    half = len(labels) // 2
    classifiers = (
        LogisticRegression(solver="liblinear"),
        DecisionTreeClassifier(max_depth=6, random_state=0),
    )
    return max(
        roc_auc_score(
            labels[half:], c.fit(features[:half], labels[:half]).predict_proba(features[half:])[:, 1]
        )
        for c in classifiers
    )


def word_counts(texts):
    return CountVectorizer().fit_transform(texts).toarray()


def label_cues(items):
    """Words of the question and of the theory, counts of `never`, and the shortcut past the chain."""
    cues = []
    for item in items:
        question, nevers = item.fields["question"], item.prompt.count("never")
        claim = question.partition(" ")[2]
        stated = sum(statement.text.endswith(claim) for statement in item.statements)
        cues.append([nevers, nevers % 2, "never" in question, stated, len(item.prompt)])
    questions = word_counts(item.fields["question"] for item in items)
    return np.hstack([cues, questions, word_counts(item.prompt for item in items)])


@pytest.mark.parametrize("name", ["deduction-d0-s4", "deduction-d1-s4", "deduction-d1-s7", "deduction-d2-s8"])
def test_deduction_gives_nothing_away(name):
    items = items_of(name)
    assert best_auc(label_cues(items), [item.gold for item in items]) < 0.57

    placed = [(place, statement) for item in items for place, statement in enumerate(item.statements)]
    shape = np.array([[place, len(s.text), len(s.text.split())] for place, s in placed])
    useful = np.array([s.height is not None for _, s in placed])
    assert best_auc(np.hstack([shape, word_counts(s.text for _, s in placed)]), useful) < 0.55
    if "-d0-" not in name:
        assert best_auc(shape[useful], [s.height > 0 for _, s in placed if s.height is not None]) < 0.55


def test_the_classifiers_would_find_a_leak():
    items = [
        replace(item, gold=int("never" in item.fields["question"])) for item in items_of("deduction-d1-s4")
    ]
    assert best_auc(label_cues(items), [item.gold for item in items]) > 0.99
