"""Forward chaining over ProofWriter's representations, to check that an edited theory keeps its answer."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LITERAL = re.compile(r'\("([^"]*)" "([^"]*)" "([^"]*)" "([-+~])"\)')
VARIABLES = ("someone", "something")


class Literal(NamedTuple):
    """A claim such as "Bob is big", which holds or does not."""

    subject: str
    verb: str
    object: str
    holds: bool

    @property
    def opposite(self) -> "Literal":
        return Literal(self.subject, self.verb, self.object, not self.holds)

    def about(self, entity: str) -> "Literal":
        """Return the literal with an entity in place of "someone" or "something"."""
        subject, thing = (entity if term in VARIABLES else term for term in (self.subject, self.object))
        return Literal(subject, self.verb, thing, self.holds)


class Clause(NamedTuple):
    """A rule, or a fact if it has no conditions."""

    conditions: tuple[Literal, ...]
    conclusion: Literal


def parse(representation: str) -> Clause:
    literals = [Literal(s, verb, o, sign == "+") for s, verb, o, sign in LITERAL.findall(representation)]
    if not literals:
        raise ValueError(f"the representation {representation!r} is not a fact or a rule")
    return Clause(tuple(literals[:-1]), literals[-1])


def entities(clauses: Iterable[Clause]) -> set[str]:
    """Return the people and things that the clauses speak of."""
    literals = [literal for clause in clauses for literal in (*clause.conditions, clause.conclusion)]
    terms = {literal.subject for literal in literals} | {lit.object for lit in literals if lit.verb != "is"}
    return terms.difference(VARIABLES)


def ground(clause: Clause, named: Iterable[str]) -> set[Clause]:
    """Return the clause as it applies to each entity."""
    conditions, conclusion = clause
    return {
        Clause(tuple(condition.about(name) for condition in conditions), conclusion.about(name))
        for name in named
    }


def closure(clauses: Sequence[Clause], assumed: Iterable[Literal] = ()) -> set[Literal]:
    """Return all that ground clauses conclude. `assumed` literals meet conditions, but are not concluded."""
    known = set(assumed)
    concluded: set[Literal] = set()
    while new := {clause.conclusion for clause in clauses if known.issuperset(clause.conditions)} - concluded:
        concluded |= new
        known |= new
    return concluded


def failures(clauses: Sequence[Clause]) -> set[Literal]:
    """Return the negative conditions that a closed world grants, because nothing proves their opposite."""
    negative = {condition for clause in clauses for condition in clause.conditions if not condition.holds}
    return negative - {literal.opposite for literal in closure(clauses)} if negative else negative
