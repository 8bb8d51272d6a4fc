"""ProofWriter and EntailmentBank, on model-written rows in the publishers' formats and on the real files."""

import json
import re
from collections import Counter

import pytest

from senselens.errors import UserError
from senselens.files import write_jsonl
from senselens.tasks.catalogue import find_task
from senselens.tasks.reasoning.entailmentbank import parse_proof
from senselens.tasks.reasoning.proofwriter import proof_heights
from senselens.tasks.splits import load_part, source_files


def load(name, folder, part="eval", seed=0):
    return load_part(find_task(name, str(folder), seed), part)


def literal(who, trait, sign="+"):
    return f'("{who}" "is" "{trait}" "{sign}")'


def fact(who, trait, sign="+"):
    return {"text": f"{who} is {'not ' * (sign != '+')}{trait}.", "representation": literal(who, trait, sign)}


def rule(given, then, given_sign="+", then_sign="+"):
    condition, conclusion = literal("someone", given, given_sign), literal("someone", then, then_sign)
    return {
        "text": f"If someone is {'not ' * (given_sign != '+')}{given} "
        f"then they are {'not ' * (then_sign != '+')}{then}.",
        "representation": f"(({condition}) -> {conclusion})",
    }


def question(claim, answer, depth, proofs, strategy="proof"):
    return {
        **claim,
        "question": claim["text"],
        "answer": answer,
        "QDep": depth,
        "proofs": proofs,
        "strategy": strategy,
    }


def theory(facts, rules, questions, name="Own-CWA-1"):
    def named(prefix, parts):
        return {f"{prefix}{number}": part for number, part in enumerate(parts, start=1)}

    return {
        "id": name,
        "triples": named("triple", facts),
        "rules": named("rule", rules),
        "questions": named("Q", questions),
    }


PROOF = "[(((triple1) -> rule1))]"


def damp_theory(who="Ola"):
    return theory(
        [fact(who, "damp"), fact("Per", "tall"), fact("Per", "shy", "-")],
        [rule("damp", "cold")],
        [
            question(fact(who, "damp"), True, 0, "[(triple1)]"),
            question(fact(who, "cold"), True, 1, PROOF),
            question(fact(who, "cold", "-"), False, 1, PROOF, "inv-proof"),
            question(fact("Per", "cold"), False, 1, "[@1: (CWA)]", "rconc"),
            question(fact("Per", "warm"), True, 1, "[(((NAF) -> rule1))]"),
            question(fact("Per", "glad"), True, 1, "[(((triple1) -> rule1) OR ((triple2) -> rule1))]"),
            question(fact("Per", "rich"), "Unknown", 1, ""),
        ],
        f"Own-CWA-{who}",
    )


def put(folder, *theories):
    write_jsonl(folder / "proofwriter/own-meta-dev.jsonl", theories)
    return folder


def test_proofwriter_items_and_counts(tmp_path):
    split = load("proofwriter-d1-s4", put(tmp_path, damp_theory()))
    assert {item.row: item.options[item.gold] for item in split.items} == {1: "True", 2: "False"}
    assert split.left_out == {
        "another depth": 1,
        "negation as failure": 2,
        "several proofs": 1,
        "answer is Unknown": 1,
    }
    for item in split.items:
        assert item.group == "Own-CWA-Ola"
        assert item.prompt.endswith("cold. True or false?\nAnswer:")
        assert {s.text: (s.height, s.negated) for s in item.statements} == {
            "Ola is damp.": (0, None),
            "If someone is damp then they are cold.": (1, None),
            "Per is tall.": (None, "Per is not tall."),
            "Per is not shy.": (None, "Per is shy."),
        }
    with pytest.raises(UserError, match=r"too few statements\): 2"):
        load("proofwriter-d1-s5", tmp_path)


def test_proofwriter_heights():
    heights = proof_heights(
        "[(((triple7 ((((triple8 triple9) -> rule3) triple7) -> rule1) triple9) -> rule4))]"
    )
    assert heights == {"triple7": 0, "triple8": 0, "triple9": 0, "rule3": 1, "rule1": 2, "rule4": 3}
    assert proof_heights("[(((((triple1) -> rule1) ((triple2) -> rule2)) -> rule3))]")["rule2"] == 1


def test_proofwriter_reworded_sentences(tmp_path):
    row = damp_theory() | {
        "mappings": {"triple1": "sent1", "triple2": "sent2", "triple3": "sent2", "rule1": "sent3"},
        "sentences": {
            "sent1": "Ola got damp.",
            "sent2": "Tall Per is never shy.",
            "sent3": "Damp folk are cold.",
        },
    }
    item = load("proofwriter-d1-s3", put(tmp_path, row)).items[0]
    assert {s.text: (s.height, s.negated) for s in item.statements} == {
        "Ola got damp.": (0, None),
        "Damp folk are cold.": (1, None),
        "Tall Per is never shy.": (None, "It is not true that tall Per is never shy."),
    }


def test_proofwriter_has_no_negation_that_disputes_the_answer(tmp_path):
    facts, rules = (
        [fact("Ola", "damp"), fact("Ola", "fit")],
        [rule("damp", "cold"), rule("fit", "cold", "~", "-")],
    )
    row = theory(facts, rules, [question(fact("Ola", "cold"), True, 1, PROOF)])
    (item,) = load("proofwriter-d1-s4", put(tmp_path, row)).items
    assert {s.text for s in item.statements if s.height is None and s.negated is None} == {"Ola is fit."}


@pytest.mark.parametrize(
    ("sign", "reason"), [("+", "several proofs"), ("-", "drawn statements dispute the answer")]
)
def test_proofwriter_checks_what_dropping_a_fact_sets_off(tmp_path, sign, reason):
    facts, rules = (
        [fact("Ola", "damp"), fact("Ola", "fit")],
        [rule("damp", "cold"), rule("fit", "cold", "~", sign)],
    )
    row = theory(facts, rules, [question(fact("Ola", "cold"), True, 1, PROOF)] * 20)
    split = load("proofwriter-d1-s3", put(tmp_path, row))
    assert split.left_out[reason] > 0
    assert ["Ola is fit." in item.prompt for item in split.items] == [True]


def test_proofwriter_full_release(tmp_path):
    for folder in ("CWA/depth-0", "CWA/depth-2", "CWA/depth-5", "OWA/depth-1"):
        for split, who in (("train", "Tor"), ("dev", "Dag"), ("test", "Eva")):
            write_jsonl(tmp_path / f"proofwriter/release/{folder}/meta-{split}.jsonl", [damp_theory(who)])
    spec = find_task("proofwriter-d1-s3", str(tmp_path))
    assert spec.has_train
    assert [path.parts[-3:] for path in source_files(spec, "train")] == [
        ("CWA", "depth-2", "meta-test.jsonl"),
        ("CWA", "depth-2", "meta-train.jsonl"),
    ]
    assert {item.group for item in load_part(spec, "train").items} == {"Own-CWA-Tor"}


@pytest.mark.parametrize("name", ["proofwriter-d1-s3", "entailmentbank-d1-s3"])
def test_missing_files_and_bad_rows_are_named(tmp_path, name):
    with pytest.raises(UserError, match="correct data_dir"):
        load(name, tmp_path)
    put(tmp_path, damp_theory(), {"id": "bare"})
    write_jsonl(tmp_path / "entailmentbank/dev.jsonl", [entry(0), {"id": "bare"}])
    with pytest.raises(UserError, match=r"dev.jsonl, row 1 .*it has no"):
        load(name, tmp_path)


def entry(number, proof="sent1 & sent2 -> int1: so far; int1 & sent3 -> hypothesis; "):
    facts = {f"sent{n}": f"fact {n} of case {number}" for n in range(1, 6)} | {
        "sent6": f"thing{number} is heavy"
    }
    return {
        "id": f"q{number}",
        "question": f"What is in box {number}?",
        "answer": f"thing{number}",
        "proof": proof,
        "meta": {"triples": facts},
    }


def test_entailmentbank_items(tmp_path):
    rows = [entry(number) for number in range(8)]
    rows += [
        entry(8, "sent1 & sent2 -> hypothesis; "),
        entry(9, "sent1 & sent2 -> int1: a; sent4 & sent5 -> int2: b; int1 & sent3 -> hypothesis; "),
    ]
    write_jsonl(tmp_path / "entailmentbank/dataset/task_2/test.jsonl", rows)
    write_jsonl(tmp_path / "entailmentbank/dataset/task_2/train.jsonl", map(entry, range(20, 26)))
    split = load("entailmentbank-d2-s6", tmp_path)
    assert split.left_out == {"another depth": 1, "proof has an unused step": 1}
    assert Counter(item.gold for item in split.items) == dict.fromkeys(range(4), 2)
    for item in split.items:
        assert (item.options[item.gold], item.group) == (f"thing{item.row}", f"q{item.row}")
        assert len(set(item.options)) == 4
        statements = sorted(item.statements)
        assert [s.height for s in statements] == [0, 0, 1, None, None, None]
        assert statements[3].negated == f"It is not true that fact 4 of case {item.row}."
        assert statements[5].negated is None  # it names the answer
    assert len(load("entailmentbank-d2-s6", tmp_path, "train").items) == 6


def test_entailmentbank_offers_no_second_right_answer(tmp_path):
    answers = ["the Sun", "sun", "iron", "salt", "wind", "rain"]
    write_jsonl(
        tmp_path / "entailmentbank/dev.jsonl", [entry(n) | {"answer": a} for n, a in enumerate(answers)]
    )
    items = load("entailmentbank-d2-s4", tmp_path).items
    assert len(items) == 6
    assert not any({"the Sun", "sun"} <= set(item.options) for item in items)


def test_entailmentbank_heights():
    proof = "sent1 & sent2 -> int1: a; sent3 & sent4 -> int2: b; int1 & int2 & sent10 -> hypothesis; "
    assert parse_proof(proof) == (2, {"sent1": 0, "sent2": 0, "sent3": 0, "sent4": 0, "sent10": 1})


@pytest.mark.parametrize(
    ("name", "count", "rows"), [("proofwriter-d1-s8", 632, 9274), ("entailmentbank-d2-s8", 157, 527)]
)
def test_real_files(shared, name, count, rows):
    split, training, held_out = (load(name, shared / "data", part) for part in ("eval", "train", "heldout"))
    assert (len(split.items), len(split.items) + sum(split.left_out.values())) == (count, rows)
    assert len({item.row for item in split.items}) == count
    assert all(len(item.statements) == 8 for item in split.items)
    assert {s.height for item in split.items for s in item.statements} == {None, 0, 1}
    assert not {item.group for item in training.items} & {item.group for item in held_out.items}
    assert (
        min(item.row for item in split.items[:50])
        < rows / 4
        < rows / 2
        < max(i.row for i in split.items[:50])
    )


def test_real_proofwriter_rows_name_the_publishers_questions(shared):
    names = ("natlang-meta-dev.jsonl", "birds-electricity-meta-test.jsonl")
    lines = [line for name in names for line in (shared / "data/proofwriter" / name).read_text().splitlines()]
    questions = [question for line in lines for question in json.loads(line)["questions"].values()]
    split = load("proofwriter-d1-s4", shared / "data")
    assert "needs no reasoning" in split.source
    for item in split.items:
        source = questions[item.row]
        assert (item.fields["question"], bool(item.gold)) == (source["question"], source["answer"])
        assert sum(s.height == 1 for s in item.statements) == len(re.findall("rule", source["proofs"])) == 1
