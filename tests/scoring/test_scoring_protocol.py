"""The scoring protocol is raised with every change in the scores, and says which scores are comparable."""

import random
from itertools import combinations

import pytest

import reference_scores
from reference_scores import CASES, CHOICES, difference, read_pinned, score_case
from senselens.scoring.scoring_protocol import (
    SCORING_PROTOCOL,
    newest_equal_protocol,
    protocols_of,
    scorer_version,
)

TODAY = str(SCORING_PROTOCOL)
PIN = "Run `python tests/reference_scores.py`, which pins the cases that the protocol lacks."
RAISE = (
    "If you meant to change these scores, raise the scoring protocol: add a line to CHANGES in "
    f"scoring/scoring_protocol.py. {PIN}"
)


@pytest.mark.parametrize("case", CASES)
def test_scores_are_those_that_the_protocol_pins(case):
    pinned, (lines, record, _) = read_pinned(SCORING_PROTOCOL), score_case(case)
    assert case in pinned, PIN
    assert not difference(lines, pinned[case]), RAISE
    assert protocols_of([record]) == [TODAY]


@pytest.mark.parametrize("protocol", range(3, SCORING_PROTOCOL))
def test_every_case_that_differs_from_an_earlier_protocol_has_a_stated_change(protocol):
    pinned = read_pinned(protocol)
    del pinned["a tokenizer that loses text"]  # only the items that have bits per byte differ
    for case, pinned_lines in pinned.items():
        lines, record, items = score_case(case)
        is_touched = newest_equal_protocol(record | {"scoring_protocol": protocol}, items) < SCORING_PROTOCOL
        assert is_touched or not difference(lines, pinned_lines, allow_new_columns=True), case


def test_a_pinned_case_is_never_pinned_again(tmp_path, monkeypatch):
    monkeypatch.setattr(reference_scores, "PINNED", tmp_path)
    monkeypatch.setattr(reference_scores, "CASES", {name: CASES[name] for name in ("choices", "letters")})
    (tmp_path / "protocol-9.json").write_text('{"choices": ["other scores"]}')
    reference_scores.pin_new_cases(9)
    assert read_pinned(9) == {"choices": ["other scores"], "letters": score_case("letters")[0]}


@pytest.mark.parametrize(
    ("method", "architecture", "score", "expected"),
    [
        ("a hash", "llama", "log-likelihood", 4),
        ("a hash", "roberta", "pseudo-log-likelihood", 4),
        ("a hash", "roberta", "log-likelihood", 3),
        ("a hash", "deepseek_v32", "log-likelihood", 3),
        ("release 2", "llama", "log-likelihood", 2),
    ],
)
def test_which_choices_of_earlier_releases_score_as_protocol_4_does(method, architecture, score, expected):
    record = {"method": method, "model": {"architecture": architecture, "score": score, "chat": True}}
    assert min(4, newest_equal_protocol(record, CHOICES)) == expected


def scored_with(transformers, protocol=SCORING_PROTOCOL, **facts):
    return {"scoring_protocol": protocol, "libraries": {"torch": "2", "transformers": transformers}, **facts}


def checked(record, *earlier_and_agree):
    checks = [[scorer_version(other), scorer_version(record), agree] for other, agree in earlier_and_agree]
    return record | {"version_checks": checks}


def test_a_stated_change_parts_scores_unless_a_remaining_checkpoint_clears_it():
    touched, remaining = scored_with("5.1", 3, is_deleted=True), scored_with("5.1")
    untouched = touched | {"newest_equal_protocol": SCORING_PROTOCOL}
    assert protocols_of([untouched]) == [TODAY]
    assert protocols_of([touched, remaining]) == ["3", TODAY]
    assert protocols_of([touched, checked(remaining, (touched, True))]) == [TODAY, TODAY]
    assert protocols_of([touched, checked(remaining, (touched, False))]) == ["3", TODAY]
    assert protocols_of([untouched, checked(remaining, (untouched, False))]) == [
        "3 with torch 2 and transformers 5.1",
        TODAY,
    ]


def test_after_going_back_to_an_earlier_library_its_scores_count_as_todays():
    earlier, later = scored_with("5.1"), scored_with("5.2", is_deleted=True)
    assert protocols_of([checked(later, (earlier, False)), earlier]) == [scorer_version(later), TODAY]


@pytest.mark.parametrize("seed", range(50))
def test_versions_that_ever_differed_are_never_comparable(seed):
    draw = random.Random(seed)
    records = [scored_with(f"5.{at}", is_deleted=at < 4) for at in range(5)]
    pairs = [(*pair, draw.random() < 0.6) for pair in combinations(range(5), 2) for _ in range(2)]
    pairs = draw.sample(pairs, draw.randrange(7))
    holders = [checked(records[later], (records[earlier], agree)) for earlier, later, agree in pairs]
    protocols = protocols_of(records + holders)
    assert all(protocols[earlier] != protocols[later] for earlier, later, agree in pairs if not agree)
    assert protocols[4] == TODAY
    assert len(set(protocols)) == 1 or not all(agree for *_, agree in pairs)
    assert protocols_of((records + holders)[::-1]) == protocols[::-1]
