"""ProofWriter: a theory of facts and rules, cut to a given size around the one proof of a question.

An item has the proof's statements and others from the same theory, shuffled. NatLang theories are shown in
their reworded sentences. A statement that is used at several heights takes the greatest. For the noise
test, a useless statement is negated with `not` or `It is not true that`, unless it is several sentences or
its opposite would dispute the answer.

In a theory without negative conclusions, a provable question is false exactly when it says `not`. An item's
`row` counts the questions through all files, also those that are left out.
"""

import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item, Statement
from senselens.tasks.reasoning.chaining import Clause, Literal, closure, entities, failures, ground, parse
from senselens.tasks.reasoning.trees import (
    DENIAL,
    TRUE_OR_FALSE,
    TRUTH_VALUES,
    LeftOut,
    draw_statements,
    shuffled_split,
)
from senselens.tasks.sources import Row, reading
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

RELEASE_DEPTHS = (0, 1, 2, 3, 5)
PROOF_TOKEN = re.compile(r"[()]|triple\d+|rule\d+")
PLAIN_FACT = re.compile(r"((?:The )?[\w ]+? is) (not )?((?:an? )?\w+\.)")


@dataclass(frozen=True)
class Theory:
    """The facts and rules that several questions are asked about."""

    id: str
    sentence_of: Mapping[str, str]  # the text that states each fact and rule, by its name in proofs
    clauses: Mapping[str, list[Clause]]  # what each text says, about every entity
    denials: Mapping[str, str | None]

    def said_by(self, texts: Iterable[str]) -> list[Clause]:
        return [clause for text in texts for clause in self.clauses[text]]

    def granted(self, clauses: list[Clause]) -> set[Literal]:
        """Return the negative conditions that hold without a proof. An open world has none."""
        return set() if "OWA" in self.id else failures(clauses)


def denial(text: str, names: set[str], is_plain: bool) -> str | None:
    """Return the opposite of a statement, or None if it is several sentences."""
    if is_plain and (fact := PLAIN_FACT.fullmatch(text)):
        return f"{fact[1]} {'' if fact[2] else 'not '}{fact[3]}"
    if re.search(r"[.!?;] ", text):  # a denial would reach only the first of several sentences
        return None
    keeps_capital = re.split(r"\W", text)[0] in {*names, "I"}
    return f"{DENIAL} {text if keeps_capital else text[0].lower() + text[1:]}"


def to_theory(row: Row) -> Theory:
    parts = {**row["triples"], **row["rules"]}
    parsed = {name: parse(part["representation"]) for name, part in parts.items()}
    named = entities(parsed.values())
    # In NatLang people reworded the theory, and one of their sentences may state several facts.
    sentence_of = {
        name: (row["sentences"][row["mappings"][name]] if "sentences" in row else part["text"]).strip()
        for name, part in parts.items()
    }
    clauses: dict[str, list[Clause]] = {}
    for name, text in sentence_of.items():
        clauses.setdefault(text, []).extend(ground(parsed[name], named))
    plain = {fact["text"] for fact in row["triples"].values()}
    denials = {text: denial(text, named, text in plain) for text in clauses}
    return Theory(row["id"], sentence_of, clauses, denials)


def proof_heights(proof: str) -> dict[str, int]:
    """Return the height of each fact and rule in a proof such as `((triple1 triple2) -> rule1)`.

    A fact has the height 0, and a rule one more than its premises.
    """
    heights: dict[str, int] = {}
    tallest = [0]  # within each open bracket
    for token in PROOF_TOKEN.findall(proof):
        if token == "(":
            tallest.append(0)
        elif token == ")":
            closed = tallest.pop()
            tallest[-1] = max(tallest[-1], closed)
        elif token.startswith("rule"):
            tallest[-1] += 1
            heights[token] = max(tallest[-1], heights.get(token, 0))
        else:
            heights[token] = 0
    return heights


def useful_texts(theory: Theory, question: Row, depth: int) -> dict[str, int]:
    """Return the statements of the question's one proof, each with its height."""
    if question["answer"] == "Unknown":
        raise LeftOut("answer is Unknown")
    if not isinstance(question["answer"], bool):
        raise ValueError(f'an answer is {question["answer"]!r}, not true, false or "Unknown"')
    if int(question["QDep"]) != depth:
        raise LeftOut("another depth")
    if question["strategy"] not in ("proof", "inv-proof") or "NAF" in question["proofs"].upper():
        raise LeftOut("negation as failure")
    if "OR" in question["proofs"]:
        raise LeftOut("several proofs")
    heights = proof_heights(question["proofs"])
    if max(heights.values(), default=None) != depth:
        raise LeftOut("proof is not of its stated depth")
    return {theory.sentence_of[name]: heights[name] for name in sorted(heights, key=heights.__getitem__)}


def safe_denial(theory: Theory, text: str, drawn: list[str], goal: Literal) -> str | None:
    """Return the denial of a useless statement, or None if its opposite would dispute the answer."""
    opposites = [Clause(clause.conditions, clause.conclusion.opposite) for clause in theory.clauses[text]]
    clauses = theory.said_by(other for other in drawn if other != text) + opposites
    concludable = any(clause.conclusion == goal.opposite for clause in clauses)
    disputed = concludable and goal.opposite in closure(clauses, theory.granted(clauses))
    return None if disputed else theory.denials[text]


def to_item(number: int, theory: Theory, question: Row, spec: TaskSpec) -> Item:
    """Return the item of one question.

    Raise `LeftOut` unless the drawn statements prove it in just one way.
    """
    useful = useful_texts(theory, question, spec.settings["depth"])
    claim = parse(question["representation"]).conclusion
    goal = claim if question["answer"] else claim.opposite
    if goal not in closure(theory.said_by(useful)):
        raise LeftOut("proof does not give the answer")
    rng = random.Random(f"statements {spec.settings['seed']} {number}")
    useless = [text for text in theory.clauses if text not in useful]
    drawn = draw_statements(list(useful), useless, spec.settings["size"], rng)
    # Without the facts that were not drawn, a rule with `not` in its condition may newly apply.
    granted = theory.granted(theory.said_by(drawn))
    if goal.opposite in closure(theory.said_by(drawn), granted):
        raise LeftOut("drawn statements dispute the answer")
    if any(goal in closure(theory.said_by(set(drawn) - {text}), granted) for text in useful):
        raise LeftOut("several proofs")
    statements = tuple(
        Statement(text, useful[text])
        if text in useful
        else Statement(text, negated=safe_denial(theory, text, drawn, goal))
        for text in drawn
    )
    fields = {"question": question["question"].strip()}
    gold = int(question["answer"])
    return Item(number, TRUE_OR_FALSE, fields, TRUTH_VALUES, gold, statements=statements, group=theory.id)


def find_files(data_dir: str, depth: int, split: SplitName) -> list[Path]:
    """Return one folder of the full release if there is one deep enough, or else the loose files."""
    place = Path(data_dir) / "proofwriter"
    for world in ("CWA", "OWA"):
        for deep in (deep for deep in RELEASE_DEPTHS if deep >= depth):
            folders = sorted(place.glob(f"**/{world}/depth-{deep}"))
            if len(folders) > 1:
                raise UserError(f"{place} has {len(folders)} folders {world}/depth-{deep}. Keep only one.")
            if folders:
                names = ("train",) if split == "train" else ("test", "dev")
                return [path for name in names if (path := folders[0] / f"meta-{name}.jsonl").exists()][:1]
    names = ("train",) if split == "train" else ("dev", "test")
    return [path for name in names for path in sorted(place.glob(f"*meta-{name}.jsonl"))]


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=1024, train_items=65536, tokens=4 + 10 * spec.settings["size"])


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    data_dir, depth = spec.settings["data_dir"], spec.settings["depth"]
    if paths := find_files(data_dir, depth, split):
        return paths
    name = "meta-train.jsonl" if split == "train" else "meta-test.jsonl"
    raise UserError(
        f"Task {spec.name} needs CWA/depth-N/{name} (N at least {depth}), or files named *{name}, "
        f"in {Path(data_dir) / 'proofwriter'}. Put them there, or correct data_dir."
    )


def read(spec: TaskSpec, split: SplitName) -> Split:
    paths = files(spec, split)
    items: list[Item] = []
    left_out: Counter[str] = Counter()
    for path in paths:
        for line, row in enumerate(read_jsonl(path)):
            with reading(path, line):
                theory = to_theory(row)
                for question in row["questions"].values():
                    try:
                        items.append(to_item(len(items) + left_out.total(), theory, question, spec))
                    except LeftOut as reason:
                        left_out[str(reason)] += 1
    source = " and ".join(map(str, paths))
    if items and all((" not " in item.fields["question"]) != item.gold for item in items):
        source += " (a question here is false exactly when it says 'not', so accuracy needs no reasoning)"
    return shuffled_split(items, source, left_out, spec.settings["seed"])
