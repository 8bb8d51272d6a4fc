"""What each result was made from, recorded by content and checked by content.

After a step has run, the provenance of its outputs gets a `lineage`: its command, and hashes of its code, its
sources, its inputs and its outputs. The planner rebuilds a result whose lineage is not what it would be
today. A step refuses an input whose lineage does not match the files that are there.

For a step that writes scores, the stated scoring protocol takes the place of the code's hash.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from senselens.errors import WARNINGS, NotApplicable, UserError
from senselens.files import (
    ALSO_READ,
    content_hash,
    digest,
    provenance_if_any,
    why_skipped,
    write_provenance,
    write_text,
)
from senselens.files.code_hash import code_hash
from senselens.files.roles import EditableOutput, ExtraOutput, Input, Output
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL
from senselens.workflow.calls import Call, module_of, parse_call

Lineage = dict[str, Any]
SCORING_STEPS = ("stages.accuracy.scores.score_items", "stages.finetune.kept_steps.score_steps")
# The parts of a lineage that say how a result was made, and what it means if one differs.
CHANGES = {
    "code": "the code that makes it has changed",
    "command": "its settings have changed",
    "sources": "the data or weights that it was made from have changed",
    "inputs": "a result that it was made from has changed",
}


def hashes(paths: Iterable[Path | str]) -> dict[str, str | None]:
    """Return the hash of each path's content, or None for one that does not exist."""
    return {str(path): content_hash(path) if path.exists() else None for path in map(Path, paths)}


def lineage_before(words: Sequence[str], sources: Iterable[Path], inputs: Iterable[Path | str]) -> Lineage:
    """Return the part of a lineage that is known before the step runs. `sources` lie outside results/."""
    return {
        "command": digest(words),
        # By content alone: the starter tasks lie in the package, which may be installed anywhere.
        "sources": digest(map(str, hashes(sources).values())),
        "inputs": hashes(inputs),
        "code": f"protocol {SCORING_PROTOCOL}" if words[0] in SCORING_STEPS else code_hash(module_of(words)),
    }


def recorded_lineage(path: Path) -> Lineage | None:
    return provenance_if_any(path).get("lineage")


def reason_to_rebuild(words: Sequence[str], sources: Iterable[Path], outputs: Sequence[Path]) -> str | None:
    """Return why this command's outputs must be made again, or None if they are up to date."""
    recorded, *others = map(recorded_lineage, outputs)
    if not recorded or any(other != recorded for other in others):
        return "it has no record of what it was made from"
    if not all(map(Path.exists, outputs)) or recorded["outputs"] != hashes(recorded["outputs"]):
        return "it has changed since senselens wrote it"
    if (also_read := recorded.get("also_read", {})) != hashes(also_read):
        return "the code of its `loader`, or a file that this reads, has changed"
    today = lineage_before(words, sources, recorded["inputs"])
    return next((reason for part, reason in CHANGES.items() if recorded.get(part) != today[part]), None)


def ancestry(paths: Iterable[Path]) -> dict[Path, Lineage | None]:
    """Return the lineages of these results, then of their inputs, and so on back to the first."""
    lineages: dict[Path, Lineage | None] = {}
    waiting = list(paths)
    for path in waiting:
        if path not in lineages and path.exists():
            lineage = lineages[path] = recorded_lineage(path)
            waiting += map(Path, lineage["inputs"] if lineage else ())
    return lineages


def first_mismatch(paths: Iterable[Path]) -> str | None:
    """Return a sentence on the first of these results or their ancestors that contradicts its lineage."""
    for path, lineage in ancestry(paths).items():
        if not lineage:  # a file that the user made, or one from release 1, which the planner rebuilds
            continue
        if lineage["outputs"].get(str(path)) != content_hash(path):
            return f"{path} has changed since senselens wrote it: it was cut short, edited or replaced."
        for source, recorded in lineage["inputs"].items():
            if Path(source).exists() and content_hash(Path(source)) != recorded:
                return f"{path} was made from another version of {source}."
    return None


def with_usable_inputs(call: Call) -> Call:
    """Return the call without the skipped results in its lists of inputs."""
    unusable = set(filter(why_skipped, call.files(Input)))
    arguments = {
        name: [part for part in value if not (isinstance(part, Path) and part in unusable)]
        for name, value in call.arguments.items()
        if isinstance(value, list)
    }
    return Call(call.step, call.arguments | arguments)


def run_recorded(
    words: Sequence[str], sources: Iterable[Path], run: Callable[[Call], None] = Call.run
) -> None:
    """Check a step's inputs, run it, and record the lineage of its outputs and its warnings."""
    call = parse_call(words)
    if mismatch := first_mismatch(call.files(Input)):
        raise UserError(f"{mismatch} Run the workflow again, which rebuilds it.")
    before, skip_record = lineage_before(words, sources, call.files(Input)), {}
    try:
        run(with_usable_inputs(call))
    except NotApplicable as reason:
        print(f"Skipped: {reason}.")
        skip_record = {"passed_over": str(reason)}
        for path in call.files(Output):
            write_text(path, "")
    lineage = {**before, "outputs": hashes(call.files(Output, ExtraOutput))}
    lineage |= {"also_read": ALSO_READ} if ALSO_READ else {}
    for path in call.files(Output, EditableOutput):
        recorded = {key: value for key, value in provenance_if_any(path).items() if key != "passed_over"}
        write_provenance(
            path, **{**(skip_record or recorded), "lineage": lineage, "printed_warnings": WARNINGS}
        )
