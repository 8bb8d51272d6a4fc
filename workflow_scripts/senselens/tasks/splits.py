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
from senselens.items import Item, grouped, passages, sample_items, write_items
from senselens.tasks import lm_eval_shots, stored
from senselens.tasks.benchmarks import mmlu
from senselens.tasks.catalogue import BENCHMARKS, READERS, has_own_prompt, protocol_of
from senselens.tasks.documents import in_blocks
from senselens.tasks.held_out import read_chosen_documents
from senselens.tasks.shots import ONE_SET, with_drawn_shots, with_fixed_shots
from senselens.tasks.spec import Draw, Selection, ShotDraw, Split, SplitName, TaskSpec
from senselens.tasks.suites import core, olmes

# `heldout` exists for a task without training data: the evaluation items that `train` did not take.
Part = Literal["eval", "train", "heldout"]
# The readers that have their own rule for shots. Each takes all items, and those that are wanted.
OWN_SHOTS = {
    "mmlu": mmlu.add_shots,
    "lm_eval": lm_eval_shots.add_shots,
    "core": core.add_shots,
    "olmes": olmes.add_shots,
    "stored": stored.add_shots,
}


def has_shot_pool(spec: TaskSpec, shot_draw: ShotDraw) -> bool:
    """Return whether the shots come from the rows that lm-eval takes them from, with none left out."""
    benchmark = BENCHMARKS.get(spec.reader)
    if shot_draw != "per-item" or benchmark is None:
        return False
    return spec.has_train or "train" not in benchmark.patterns


def measured_part(spec: TaskSpec, shots: int, shot_draw: ShotDraw) -> Part:
    """Return the part of a task that is scored with so many shots.

    Without a training file, half of the evaluation items give the shots, and the held-out half is scored.
    """
    has_shots = (
        spec.kind == "text" or spec.has_train or spec.reader in OWN_SHOTS or has_shot_pool(spec, shot_draw)
    )
    return "heldout" if shots and not has_shots else "eval"


def part_and_shots(name: str) -> tuple[Part, int]:
    """Return the part and the shots in an items file's name. For example, `eval-k5` gives ("eval", 5)."""
    part, _, shots = name.partition("-k")
    return cast(Part, part), int(shots or 0)


def source_files(spec: TaskSpec, part: Part, shots: int = 0) -> list[Path]:
    """Return the files that a part is read from. A change in them makes its items stale."""
    splits: list[SplitName] = ["eval"]
    if spec.has_train and (part == "train" or shots):
        splits.append("train")
        if shots and (spec.reader in BENCHMARKS or spec.reader == "olmes"):
            splits.append("shots")
    return list(dict.fromkeys(path for split in splits for path in READERS[spec.reader].files(spec, split)))


def read_source(spec: TaskSpec, split_name: SplitName) -> Split:
    """Return all items of one split. Refuse it if it has none, or if only some have an answer."""
    split = READERS[spec.reader].read(spec, split_name)
    if not split.items and (split_name == "eval" or spec.reader != "lm_eval"):
        reasons = "".join(f" Left out ({reason}): {count}." for reason, count in split.left_out.items())
        raise UserError(f"{split.source} gives no items for {spec.name}.{reasons} Check the data.")
    unlabelled = [item.row for item in split.items if item.gold is None]
    if 0 < len(unlabelled) < len(split.items):
        raise UserError(
            f"{split.source}, row {unlabelled[0]} (counting from 0) has no answer, though others do "
            f"({len(unlabelled)} such rows). Give every row an answer, or none."
        )
    if spec.lettered and any(len(item.options) > len(ascii_uppercase) for item in split.items):
        raise UserError(
            f"{split.source} has items with more choices than there are letters. Use the format `cloze`."
        )
    if spec.lettered and split.items and not split.items[0].has_choices:
        raise UserError(f"{split.source} has no choices to give letters to. Do not use the format `letters`.")
    if spec.lettered:
        return replace(split, items=[replace(item, lettered=True) for item in split.items])
    return split


def halve(items: list[Item], seed: int) -> tuple[list[Item], list[Item]]:
    """Return a seeded half of the groups for training, and the held-out rest.

    Stored checkpoints depend on it.
    """
    groups = grouped(items)
    training = {item.row for group in random.Random(seed).sample(groups, len(groups) // 2) for item in group}
    return [item for item in items if item.row in training], [
        item for item in items if item.row not in training
    ]


def count_related(held_out: list[Item], training: list[Item]) -> int:
    """Return how many held-out items share a passage or a group with some training item."""
    both = [*held_out, *training]
    keys = [{item.group, passage} - {""} for item, passage in zip(both, passages(both), strict=True)]
    training_keys = set().union(*keys[len(held_out) :])
    return sum(not item_keys.isdisjoint(training_keys) for item_keys in keys[: len(held_out)])


def training_split(spec: TaskSpec, seed: int) -> Split:
    """Return the training items, without those that repeat an evaluation item."""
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
    items = [
        replace(item, category=item.category if item.description else "", source_row="")
        for item in training.items
        if item.question not in evaluated
    ]
    left_out = {**training.left_out, "also in evaluation": len(training.items) - len(items)}
    warnings = training.warnings
    if shared := count_related(held_out, items):
        warnings += (f"{shared} of {len(held_out)} evaluation items share a passage or group with training.",)
    return Split(items, training.source, left_out, warnings)


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Return the wanted items with their shots. An item's shots do not depend on which others are wanted."""
    if spec.reader in OWN_SHOTS:
        return OWN_SHOTS[spec.reader](spec, all_items, wanted, draw)
    if has_shot_pool(spec, draw.shot_draw):
        pool, spare = read_source(spec, "shots"), BENCHMARKS[spec.reader].spare_shots
    else:
        pool, spare = training_split(spec, draw.seed), 0
    examples = [item for item in pool.items if item.gold is not None]
    if draw.shot_draw == "fixed":
        items = with_fixed_shots(wanted, examples, draw.count, draw.seed)
        return replace(pool, items=items, departures=(ONE_SET,), shot_draw=draw.shot_draw)
    return replace(
        pool, items=with_drawn_shots(all_items, wanted, examples, draw, spare), shot_draw=draw.shot_draw
    )


def departures_of(spec: TaskSpec, whole: Split, scored: list[Item], shots: int) -> Iterator[str]:
    """Yield the reasons to mark a figure. A user's own text is marked only if a part of it is left out."""
    protocol, is_text = protocol_of(spec), bool(whole.items[0].document)
    if has_own_prompt(spec):
        yield "the prompt is not lm-eval's"
    yield from whole.departures
    if len(scored) < (count := len(whole.items) + whole.unchosen) and (protocol.name or is_text):
        unit = "documents" if is_text else "items"
        yield f"only {len(scored):,} of the {count:,} {unit} were scored"
    if protocol.shots not in (None, shots):
        yield f"it has {shots} shots, and {protocol.name} has {protocol.shots}"
    if protocol.name and spec.window:
        yield "the window is not the model's own"
    if protocol.name and spec.repeat_bos:
        yield "every window starts with the BOS token"


def held_out_items(spec: TaskSpec, items: list[Item], selection: Selection) -> list[Item]:
    """Return the items to score where half of a task serves for training or as shots.

    A sample is drawn from the held-out half. It starts from the items that the whole task's sample has there,
    so that results on both share all that they can. Those may be none: one seed draws that sample and the
    training half, and so picks much the same items for both.
    """
    half = halve(items, selection.seed)[1]
    if selection.sample is None:
        first_rows = {item.row for item in items[: selection.limit]}
        if not (chosen := [item for item in half if item.row in first_rows]):
            raise UserError(
                f"{spec.name} has no training file, so half of its items serve for training or as shots. "
                f"All that `limit: {selection.limit}` takes are in that half, and none is left to score. "
                "Raise `limit`, or use `sample` in its place."
            )
        return chosen
    sampled_rows = {item.row for item in sample_items(items, selection.sample, selection.seed)}
    shuffled = random.Random(f"held-out {selection.seed}").sample(half, len(half))
    by_preference = sorted(shuffled, key=lambda item: item.row not in sampled_rows)
    chosen_rows = {item.row for item in by_preference[: selection.sample]}
    return [item for item in half if item.row in chosen_rows][: selection.limit]


def sample_with_held_out_items(spec: TaskSpec, items: list[Item], selection: Selection) -> list[Item]:
    """Return a sample of the whole task that has all of `held_out_items`, and then others up to its size."""
    rows = {item.row for item in held_out_items(spec, items, selection)}
    size = min(filter(None, (selection.sample, selection.limit)))
    others = sample_items([item for item in items if item.row not in rows], size - len(rows), selection.seed)
    rows |= {item.row for item in others}
    return [item for item in items if item.row in rows]


def evaluation_split(spec: TaskSpec, part: Part, selection: Selection) -> tuple[Split, list[Item]]:
    """Return a task's whole evaluation split, and those of its items that are scored."""
    if spec.reader == "text" and part == "eval":  # it may have millions of documents, so not all become items
        whole = read_chosen_documents(spec, selection)
        return whole, whole.items
    whole = read_source(spec, "eval")
    is_sampled = selection.sample is not None and selection.sample < len(whole.items)
    if not spec.has_train and part == "heldout":
        return whole, held_out_items(spec, whole.items, selection)
    if spec.samples_held_out_half and is_sampled:
        return whole, sample_with_held_out_items(spec, whole.items, selection)
    return whole, [whole.items[place] for place in selection.places(len(whole.items))]


def load_part(
    spec: TaskSpec,
    part: Part,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    shots: int = 0,
    shot_draw: ShotDraw = "per-item",
) -> Split:
    """Return the items of one part of a task, each with its shots, and print the warnings about them."""
    if part == "train":
        whole = split = training_split(spec, seed)
    else:
        whole, items = evaluation_split(spec, part, Selection(sample, limit, seed))
        departures = tuple(departures_of(spec, whole, items, shots))
        is_halved = part == "heldout" and not spec.has_train
        scored_share = len(items) / (
            len(halve(whole.items, seed)[1] if is_halved else whole.items) + whole.unchosen
        )
        split = replace(whole, items=items, departures=departures, scored_share=scored_share)
    if split.items and split.items[0].document:  # which takes no shots
        if spec.reader != "stored":  # whose documents are in blocks already
            blocks = in_blocks(split.items, spec.window, spec.repeat_bos, spec.has_whole_documents)
            split = replace(split, items=blocks)
    elif spec.window or spec.repeat_bos:
        key = "window" if spec.window else "repeat_bos"
        raise UserError(f"{spec.name} is not held-out text, so it has no `{key}`. Remove that key.")
    elif shots and split.items:
        draw = Draw(shots, shot_draw, seed, None if sample else limit)
        drawn = add_shots(spec, whole.items, split.items, draw)
        warnings = tuple(dict.fromkeys(split.warnings + drawn.warnings))
        departures = split.departures + (drawn.departures if protocol_of(spec).name else ())
        split = replace(
            split, items=drawn.items, warnings=warnings, departures=departures, shot_draw=drawn.shot_draw
        )
    elif split.usual_shots and not spec.shots and part != "train":
        usual = " or ".join(map(str, split.usual_shots))
        warning = f"Its file asks for {usual} shots, but it is scored with none. To get them, set `shots`."
        split = replace(split, warnings=(*split.warnings, warning))
    for warning in split.warnings:
        warn(f"{spec.name}: {warning}")
    return split


def check_own_files(task: TaskSpec, name: str) -> tuple[str, ...]:
    """Read a user's files of questions for the items file `name`, and return their warnings.

    This is done while the run is planned, so that a fault costs no work.
    """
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
