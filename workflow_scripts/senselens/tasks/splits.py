"""A task's evaluation items with their shots, and its training items, kept apart by content."""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal, cast

from senselens.errors import UserError, warn
from senselens.files import sha256, write_provenance
from senselens.files.roles import Output
from senselens.items import Item, grouped, passages, write_items
from senselens.tasks import lm_eval_tasks, stored
from senselens.tasks.benchmarks import mmlu
from senselens.tasks.catalogue import BENCHMARKS, READERS, has_own_prompt, protocol_of
from senselens.tasks.documents import in_blocks
from senselens.tasks.held_out import read_chosen_documents
from senselens.tasks.shots import ONE_SET, with_drawn_shots, with_fixed_shots
from senselens.tasks.spec import Draw, Selection, ShotDraw, Split, SplitName, TaskSpec
from senselens.tasks.suites import core, olmes

# `heldout` exists for a task without training data: the evaluation items that `train` did not take.
Part = Literal["eval", "train", "heldout"]
# The readers that have a rule of their own for shots. Each takes all items, and those that are wanted.
OWN_SHOTS = {
    "mmlu": mmlu.add_shots,
    "lm_eval": lm_eval_tasks.add_shots,
    "core": core.add_shots,
    "olmes": olmes.add_shots,
    "stored": stored.add_shots,
}


def has_shot_pool(spec: TaskSpec, way: ShotDraw) -> bool:
    """Whether the shots come from the rows that lm-eval takes them from, none of which is left out."""
    benchmark = BENCHMARKS.get(spec.reader)
    return (
        way == "per-item" and benchmark is not None and (spec.has_train or "train" not in benchmark.patterns)
    )


def measured_part(spec: TaskSpec, shots: int, way: ShotDraw) -> Part:
    """Without a training file, half of the evaluation items give the shots, and the rest is measured."""
    has_shots = spec.kind == "text" or spec.has_train or spec.reader in OWN_SHOTS or has_shot_pool(spec, way)
    return "heldout" if shots and not has_shots else "eval"


def part_and_shots(name: str) -> tuple[Part, int]:
    """Of an items file's name. `eval-k5` has the evaluation items, each with five shots."""
    part, _, shots = name.partition("-k")
    return cast(Part, part), int(shots or 0)


def source_files(spec: TaskSpec, part: Part, shots: int = 0) -> list[Path]:
    splits: list[SplitName] = ["eval"]
    if spec.has_train and (part == "train" or shots):
        splits.append("train")
        if shots and (spec.reader in BENCHMARKS or spec.reader == "olmes"):
            splits.append("shots")
    return list(dict.fromkeys(path for split in splits for path in READERS[spec.reader].files(spec, split)))


def read_source(spec: TaskSpec, split: SplitName) -> Split:
    found = READERS[spec.reader].read(spec, split)
    if not found.items and (split == "eval" or spec.reader != "lm_eval"):
        reasons = "".join(f" Left out ({reason}): {count}." for reason, count in found.left_out.items())
        raise UserError(f"{found.source} gives no items for {spec.name}.{reasons} Check the data.")
    unlabelled = [item.row for item in found.items if item.gold is None]
    if 0 < len(unlabelled) < len(found.items):
        raise UserError(
            f"{found.source}, row {unlabelled[0]} (counting from 0) has no answer, though others do "
            f"({len(unlabelled)} such rows). Give every row an answer, or none."
        )
    if spec.lettered and any(len(item.options) > len(ascii_uppercase) for item in found.items):
        raise UserError(
            f"{found.source} has items with more choices than there are letters. Ask it as cloze."
        )
    if spec.lettered and found.items and not found.items[0].has_choices:
        raise UserError(f"{found.source} has no choices to give letters to. Ask it as it is.")
    return replace(found, items=[replace(x, lettered=True) for x in found.items]) if spec.lettered else found


def halve(items: list[Item], seed: int) -> tuple[list[Item], list[Item]]:
    """A seeded half of the groups for training, and the rest."""
    groups = grouped(items)
    training = {item.row for group in random.Random(seed).sample(groups, len(groups) // 2) for item in group}
    return [x for x in items if x.row in training], [x for x in items if x.row not in training]


def training_split(spec: TaskSpec, seed: int) -> Split:
    evaluation = read_source(spec, "eval")
    if spec.has_train:
        training, held_out = read_source(spec, "train"), evaluation.items
    else:
        half, held_out = halve(evaluation.items, seed)
        training = Split(half, f"half of {evaluation.source}, drawn with seed {seed}")
    if any(item.gold is None for item in training.items):
        return Split([], training.source, {"no answer": len(training.items)})
    evaluated = {item.question for item in held_out}
    # The category and the source row play no part in training, so a change in them must not retrain a model.
    kept = [
        replace(x, category=x.category if x.description else "", source_row="")
        for x in training.items
        if x.question not in evaluated
    ]
    left_out = {**training.left_out, "also in evaluation": len(training.items) - len(kept)}
    marks = [
        {x.group, text} - {""}
        for x, text in zip([*held_out, *kept], passages([*held_out, *kept]), strict=True)
    ]
    trained, warnings = set().union(*marks[len(held_out) :]), training.warnings
    if shared := sum(not own.isdisjoint(trained) for own in marks[: len(held_out)]):
        warnings += (f"{shared} of {len(held_out)} evaluation items share a passage or group with training.",)
    return Split(kept, training.source, left_out, warnings)


def add_shots(spec: TaskSpec, every: list[Item], wanted: list[Item], draw: Draw) -> Split:
    if spec.reader in OWN_SHOTS:
        return OWN_SHOTS[spec.reader](spec, every, wanted, draw)
    if has_shot_pool(spec, draw.way):
        pool, spare = read_source(spec, "shots"), BENCHMARKS[spec.reader].spare_shots
    else:
        pool, spare = training_split(spec, draw.seed), 0
    examples = [item for item in pool.items if item.gold is not None]
    if draw.way == "fixed":
        items = with_fixed_shots(wanted, examples, draw.count, draw.seed)
        return replace(pool, items=items, departures=(ONE_SET,), shot_draw=draw.way)
    return replace(pool, items=with_drawn_shots(every, wanted, examples, draw, spare), shot_draw=draw.way)


def departures_of(spec: TaskSpec, whole: Split, kept: list[Item], shots: int) -> Iterator[str]:
    """Yield the reasons to mark a figure. A user's own text is marked only if a part of it is left out."""
    protocol, is_text = protocol_of(spec), bool(whole.items[0].document)
    if has_own_prompt(spec):
        yield "the prompt is not lm-eval's"
    yield from whole.departures
    if len(kept) < (count := len(whole.items) + whole.unchosen) and (protocol.name or is_text):
        unit = "documents" if is_text else "items"
        yield f"only {len(kept):,} of the {count:,} {unit} were scored"
    if protocol.shots not in (None, shots):
        yield f"it has {shots} shots, and {protocol.name} has {protocol.shots}"
    if protocol.name and spec.window:
        yield "the window is not the model's own"
    if protocol.name and spec.repeat_bos:
        yield "every window starts with the BOS token"


def load_part(
    spec: TaskSpec,
    part: Part,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    shots: int = 0,
    shot_draw: ShotDraw = "per-item",
) -> Split:
    selection = Selection(sample, limit, seed)
    if part == "train":
        whole = found = training_split(spec, seed)
    else:
        if spec.reader == "text" and part == "eval":  # it may have millions of documents, and takes no shots
            whole = read_chosen_documents(spec, selection)
            items = whole.items
        else:
            whole = read_source(spec, "eval")
            items = [whole.items[place] for place in selection.places(len(whole.items))]
        whole = replace(whole, scored_share=len(items) / (len(whole.items) + whole.unchosen))
        if part == "heldout" and not spec.has_train:
            training = {item.row for item in halve(whole.items, seed)[0]}
            items = [item for item in items if item.row not in training]
        found = replace(whole, items=items, departures=tuple(departures_of(spec, whole, items, shots)))
    if found.items and found.items[0].document:  # which takes no shots
        if spec.reader != "stored":  # whose documents are in blocks already
            blocks = in_blocks(found.items, spec.window, spec.repeat_bos, spec.has_whole_documents)
            found = replace(found, items=blocks)
    elif spec.window or spec.repeat_bos:
        key = "window" if spec.window else "repeat_bos"
        raise UserError(f"{spec.name} is not held-out text, so it has no `{key}`. Remove that key.")
    elif shots and found.items:
        draw = Draw(shots, shot_draw, seed, None if sample else limit)
        drawn = add_shots(spec, whole.items, found.items, draw)
        warnings = tuple(dict.fromkeys(found.warnings + drawn.warnings))
        departures = found.departures + (drawn.departures if protocol_of(spec).name else ())
        found = replace(
            found, items=drawn.items, warnings=warnings, departures=departures, shot_draw=drawn.shot_draw
        )
    elif found.usual_shots and not spec.shots and part != "train":
        usual = " or ".join(map(str, found.usual_shots))
        warning = f"Its file asks for {usual} shots. To get them, set `shots`."
        found = replace(found, warnings=(*found.warnings, warning))
    for warning in found.warnings:
        warn(f"{spec.name}: {warning}")
    return found


def check_own_files(task: TaskSpec, name: str) -> tuple[str, ...]:
    """A user's files are read while the run is planned, so faults cost no work. Returns their warnings."""
    part, shots = part_and_shots(name)
    warnings: tuple[str, ...] = ()
    if task.reader == "questions" and "dataset" not in task.settings:
        if part != "train" or not task.has_train:
            warnings += read_source(task, "eval").warnings
        if task.has_train and (part == "train" or shots):
            warnings += read_source(task, "train").warnings
    return warnings


def items_provenance(
    task: TaskSpec, split: Split, part: Part, shots: int, shot_draw: ShotDraw, **settings: Any
) -> dict[str, Any]:
    """Return what is recorded beside an items file. `settings` say how its items were drawn."""
    return {
        "settings": {"task": task.name, "part": part, **settings}
        | ({"shots": shots, "shot_draw": shot_draw} if shots else {}),
        "source": split.source,
        "source_sha256": {str(path): sha256(path) for path in source_files(task, part, shots)},
        "items": len(split.items),
        "scored_share": split.scored_share,
        "left_out": split.left_out,
        "warnings": split.warnings,
        "protocol": protocol_of(task)._asdict(),
        "departures": tuple(dict.fromkeys(split.departures)),
        "shot_draw": split.shot_draw,
    }


def make_items(
    out: Output,
    task: TaskSpec,
    part: Part,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    shots: int = 0,
    shot_draw: ShotDraw = "per-item",
) -> None:
    """Write one part of a task as an items file."""
    split = load_part(task, part, limit, sample, seed, shots, shot_draw)
    provenance = items_provenance(task, split, part, shots, shot_draw, limit=limit, sample=sample, seed=seed)
    write_provenance(out, **provenance)
    write_items(out, split.items)
