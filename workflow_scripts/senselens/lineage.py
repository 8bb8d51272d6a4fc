"""What each result was made from, recorded by content and checked by content.

After a step has run, the provenance of its outputs gets a `lineage`: the step, its arguments, and hashes of
its code, its sources, its inputs and its outputs. The planner rebuilds a result whose lineage is not what
it would be today. A step refuses an input whose lineage does not match the files that are there.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from senselens.code_hash import code_hash
from senselens.errors import NotApplicable, UserError
from senselens.files import DamagedResult, content_hash, digest, read_provenance, write_provenance, write_text
from senselens.step import Call, command_name

Lineage = dict[str, Any]
# The parts of a lineage that say how a result was made, and what it means if one differs.
CHANGES = {
    "arguments": "its settings have changed",
    "sources": "the data or weights that it was made from have changed",
    "inputs": "a result that it was made from has changed",
    "code": "the code that makes it has changed",
}


def hashes(paths: Iterable[Path]) -> dict[str, str | None]:
    return {str(path): content_hash(path) if path.exists() else None for path in paths}


def lineage_before(call: Call) -> Lineage:
    """The part of a lineage that is known before the step runs."""
    return {
        "arguments": {"step": command_name(call.step), **to_jsonable_python(call.arguments)},
        # By content alone: the starter tasks lie in the package, which may be installed anywhere.
        "sources": digest(map(content_hash, call.sources())),
        "inputs": hashes(call.files("input")),
        "code": code_hash(call.step),
    }


def provenance_if_any(path: Path) -> dict[str, Any]:
    try:
        return read_provenance(path)
    except DamagedResult:
        return {}


def recorded_lineage(path: Path) -> Lineage | None:
    return provenance_if_any(path).get("lineage")


def reason_to_rebuild(call: Call) -> str | None:
    """Why this call's outputs must be made again, or None if they are up to date."""
    expected, outputs = lineage_before(call), hashes(call.files("output", "extra output"))
    for path in call.files("output", "editable output"):
        recorded = recorded_lineage(path)
        if not recorded:
            return "it has no record of what it was made from"
        if recorded["outputs"] != outputs or not path.exists():
            return "it is not as its step wrote it"
        for part, reason in CHANGES.items():
            if recorded[part] != expected[part]:
                return reason
    return None


def ancestry(paths: Iterable[Path]) -> dict[Path, Lineage | None]:
    """These results, then their inputs, then the inputs of those, and so on."""
    found: dict[Path, Lineage | None] = {}
    waiting = list(paths)
    for path in waiting:
        if path not in found and path.exists():
            lineage = found[path] = recorded_lineage(path)
            waiting += map(Path, lineage["inputs"] if lineage else ())
    return found


def mismatch(paths: Iterable[Path]) -> str | None:
    """The first disagreement between these results, their ancestors and their lineages, in a sentence."""
    for path, lineage in ancestry(paths).items():
        if not lineage:  # a file that the user made, or one from release 1, which the planner rebuilds
            continue
        if lineage["outputs"].get(str(path)) != content_hash(path):
            return f"{path} is not as its step wrote it: it was cut short, edited or replaced."
        for source, recorded in lineage["inputs"].items():
            if Path(source).exists() and content_hash(Path(source)) != recorded:
                return f"{path} was made from another version of {source}."
    return None


def passed_over(path: Path) -> str | None:
    """Why this result is empty, if its step did not apply."""
    return provenance_if_any(path).get("passed_over")


def with_usable_inputs(call: Call) -> Call:
    """A step that gathers many results gets those that were not passed over."""
    unusable = set(filter(passed_over, call.files("input")))
    arguments = {
        name: [part for part in value if not (isinstance(part, Path) and part in unusable)]
        for name, value in call.arguments.items()
        if isinstance(value, list)
    }
    return Call(call.step, call.arguments | arguments)


def run_recorded(call: Call, run: Callable[[Call], None] = Call.run) -> None:
    """Check the call's inputs, run it, and record the lineage of its outputs."""
    if found := mismatch(call.files("input")):
        raise UserError(f"{found} Run the workflow again, which rebuilds it.")
    before, facts = lineage_before(call), {}
    try:
        run(with_usable_inputs(call))
    except NotApplicable as reason:
        print(f"Passed over: {reason}.")
        facts = {"passed_over": str(reason)}
        for path in call.files("output"):
            write_text(path, "")
    lineage = {**before, "outputs": hashes(call.files("output", "extra output"))}
    for path in call.files("output", "editable output"):
        recorded = {key: value for key, value in provenance_if_any(path).items() if key != "passed_over"}
        write_provenance(path, **{**(facts or recorded), "lineage": lineage})
