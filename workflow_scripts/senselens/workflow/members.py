"""Hands the commands of a joint job's members from the planner to the lead's process, in a file.

The lead's own command stays as it is, because a cluster's node works it out again from the Snakefile.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from senselens.files import digest, read_json, write_json

FOLDER = Path(".snakemake/senselens/members")


class Member(NamedTuple):
    """The command of a job that runs in another job's process."""

    step: list[str]  # a step's name, and its arguments
    reads: list[str]
    log: str


def hand_over_members(lead_step: Sequence[str], members: Iterable[Member]) -> None:
    """Write down the members, so that the lead's process finds them by its own command."""
    write_json(FOLDER / digest(lead_step), list(members))


def take_members(lead_step: Sequence[str]) -> list[Member]:
    """Return the members that were handed to this step. They are given out only once."""
    path = FOLDER / digest(lead_step)
    try:
        members = [Member(*member) for member in read_json(path)]
    except FileNotFoundError:
        return []
    path.unlink(missing_ok=True)
    return members
