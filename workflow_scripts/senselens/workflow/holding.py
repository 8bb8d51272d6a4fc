"""Holding a checkpoint's weights until they are scored, because the trainer may delete them before that.

They are held as held/{name} in the checkpoint's history. That is a folder of hard links, if the history is on
the trainer's disk. Otherwise it is a symbolic link to hard links in a hidden folder of the training folder.
Where no hard link can be made at all, it is a folder of copies.
"""

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from senselens.errors import UserError
from senselens.files import atomic, atomic_folder, read_csv, read_jsonl, sha256, why_skipped
from senselens.files.history import scores_in_history, way_of_asking
from senselens.files.paths import HISTORY, SCORES
from senselens.models import folders, loader_layouts
from senselens.models.fetch import parent_tokenizer
from senselens.models.history import HELD, held_folders
from senselens.models.resolved import read_resolved, refuse_changed
from senselens.models.spec import ModelSpec, Precision
from senselens.study.study import Case, Study
from senselens.workflow.lineage import first_mismatch

HIDDEN = ".senselens-held"  # in the training folder
SPARE_CHECKPOINTS = 10  # Nothing more is held when a disk has room for fewer, so the trainer can still save.
Files = dict[str, Path]  # by the name that each has inside the held folder


class CannotHold(UserError):
    """Its message says why a checkpoint's weights cannot be held."""


def size_in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def files_to_hold(weights: Path, has_loader: bool) -> Files:
    """Return all that is needed to score a checkpoint. Its tokenizer may lie in the folder above it."""
    if has_loader and weights.is_file():
        return {path.name: path for path in (weights, *loader_layouts.companions(weights))}
    if has_loader:
        return {str(path.relative_to(weights)): path for path in folders.checkpoint_files(weights)}
    tokenizer = parent_tokenizer(ModelSpec("", "folder", str(weights))) or weights
    model_files = [
        *folders.model_files(weights),
        *folders.matching(weights, ["adapter_*", folders.TRAINING_FILE]),
    ]
    return {path.name: path for path in (*folders.matching(tokenizer, folders.TOKENIZER_FILES), *model_files)}


def check_room(folder: Path, files: Files) -> None:
    """Raise `CannotHold` unless the disk of `folder` has room for several more checkpoints like this."""
    free, size = shutil.disk_usage(folder).free, sum(path.stat().st_size for path in files.values())
    if free < SPARE_CHECKPOINTS * size:
        raise CannotHold(
            f"The disk of {folder} has only {size_in_words(free)} free, and senselens leaves room for "
            f"{SPARE_CHECKPOINTS} checkpoints of {size_in_words(size)}. Free some space."
        )


def fill_folder(folder: Path, files: Files, put: Callable[[Path, Path], object]) -> None:
    """Make a folder of links or copies. If that fails, nothing of the attempt is left."""
    partial = None
    try:
        with atomic_folder(folder) as partial:
            for name, path in files.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                put(path.resolve(), partial / name)
    except OSError:
        if partial:
            shutil.rmtree(partial, ignore_errors=True)
        remove_if_empty(folder.parent)
        raise


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def point_to(link: Path, target: Path) -> None:
    """Make `link` a symbolic link to `target`, in one step."""
    with atomic(link) as partial:
        partial.symlink_to(target)


def link_in_training_folder(held_path: Path, files: Files, root: Path) -> None:
    """Make hard links to the files in the training folder `root`, and let `held_path` point to them."""
    # Several studies may watch one training folder, so each hold gets a folder of its own.
    new_target = root.resolve() / HIDDEN / uuid.uuid4().hex[:12] / held_path.name
    target = held_path.readlink() if held_path.is_symlink() else new_target
    try:
        fill_folder(target, files, os.link)
        point_to(held_path, target)
    except OSError:
        remove_hidden(new_target)
        raise


def remove_hidden(target: Path) -> None:
    """Delete the hard links that were made in a training folder, and any folder that is then empty."""
    if target.parent.parent.name == HIDDEN:  # and not a folder to which the user has made a link
        shutil.rmtree(target.parent, ignore_errors=True)
        remove_if_empty(target.parent.parent)


def hold(weights: Path, history: Path, root: Path, has_loader: bool = False) -> None:
    """Keep a checkpoint's files, even if the trainer deletes it from its training folder `root`.

    A hard link takes no space while the trainer has its own. FileNotFoundError means that it is too late.
    """
    files, held_path = files_to_hold(weights, has_loader), history / HELD / weights.name
    if not files:
        raise FileNotFoundError(weights)
    check_room(weights, files)
    with suppress(OSError):  # results/ is on another file system
        return fill_folder(held_path, files, os.link)
    with suppress(OSError):  # the training folder is another user's, or its file system has no hard links
        return link_in_training_folder(held_path, files, root)
    check_room(history, files)
    return fill_folder(held_path, files, shutil.copyfile)


def histories_with_holds() -> list[Path]:
    """Return the histories of the checkpoints whose weights are held."""
    holds = (path for path in Path(HISTORY).glob(f"*/*/{HELD}/*") if not path.is_file())
    return sorted({path.parents[1] for path in holds})


def release(history: Path) -> None:
    """Delete a checkpoint's held weights. Its scores stay."""
    for link in filter(Path.is_symlink, held_folders(history)):
        remove_hidden(link.readlink())
        link.unlink()
    for path in (history / HELD).glob("*/"):
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):  # it has a task's scores too
        (history / HELD).rmdir()


def has_scores(study: Study, case: Case, shots: int, precision: Precision) -> bool:
    """Return whether a checkpoint's history has scores for all items of a task, as the study asks them."""
    items, model_file = Path(study.asked_items(*case, shots)), Path(study.model_file(case.model))
    if not items.exists() or not model_file.exists():
        return False
    model = asdict(read_resolved(model_file))
    folder = Path(str(study.models[case.model].history), case.task)
    # A document takes no shots.
    ways_of_asking = {way_of_asking(model, precision, count) for count in (shots, 0)}
    measured = [
        (path, record)
        for asking in ways_of_asking
        for path, record in scores_in_history(folder, asking)
        if record["items_sha256"] == sha256(items)
    ]
    if any(record["settings"].get("shards") == 1 for _, record in measured):
        return True
    rows = {row for path, _ in measured for row in read_csv(path)["row"]}
    return bool(rows) and all(item["row"] in rows for item in read_jsonl(items))


def does_not_apply(study: Study, case: Case, shots: int) -> bool:
    """Return whether scoring was skipped although the weights were there, so that no run can give scores."""
    scores, model_file = Path(SCORES.format(**case._asdict(), shots=shots)), study.model_file(case.model)
    if not (scores.exists() and why_skipped(scores) and Path(model_file).exists()) or first_mismatch(
        [scores]
    ):
        return False
    refuse_changed(model := read_resolved(Path(model_file)))
    return model.place == "folder" and model.history == study.models[case.model].history


def scored_histories(study: Study, precision_of: Callable[[str], Precision]) -> set[Path]:
    """Return the histories of the checkpoints that still have weights, and that have all their scores."""
    cases = defaultdict[Path, list[Case]](list)
    for case in study.cases("accuracy"):
        if (spec := study.models.get(case.model)) and spec.history and spec.place == "folder":
            cases[Path(spec.history)].append(case)
    scored = set()
    for history, its_cases in cases.items():
        with suppress(UserError, ValueError):  # with a damaged or changed file, it does not count as scored
            wanted = [(case, shots) for case in its_cases for shots in study.shots(case)]
            lacking = [
                (case, shots)
                for case, shots in wanted
                if not has_scores(study, case, shots, precision_of(case.model))
            ]
            has_some_scores = lacking != wanted
            if has_some_scores and all(does_not_apply(study, case, shots) for case, shots in lacking):
                scored.add(history)
    # The weights may be held in an earlier history of the folder, such as one that release 3 left.
    return scored | {
        earlier.directory / key
        for folder in study.folders
        for earlier, records in folder.recorded.items()
        for key in records
        if folder.directory / key in scored and earlier.directory / key not in cases
    }


def mend_broken_links(history: Path, roots: Collection[Path]) -> Iterator[str]:
    """Follow held weights whose training folder has moved. Yield a sentence on each link that was broken."""
    for link in (path for path in held_folders(history) if not path.exists()):
        target = link.readlink()
        places = (root.joinpath(*target.parts[-3:]) for root in roots)
        if moved := next(filter(Path.exists, places), None):
            point_to(link, moved)
            yield f"The held weights of {link.name} have moved to {moved}. The next run scores them."
        elif target.parent.is_dir():
            release(history)
            yield f"{link.name} is no longer held, because {target} was deleted. It lacks scores."
        else:
            yield (
                f"Warning: {link.name} lacks scores, and its held weights cannot be found in {target}. If "
                f"they are gone for good, delete {link.parent}."
            )


def release_scored(study: Study, scored: Collection[Path], expected: Collection[Path]) -> Iterator[str]:
    """Release the held checkpoints that are `scored`, and yield sentences on the others that are `expected`.

    The rest came while the jobs ran, and `--watch` scores them next.
    """
    roots = [folder.listed.location.root for folder in study.folders]
    still_held: list[Path] = []
    for history in histories_with_holds():
        if history in scored:
            release(history)
        elif history in expected:
            yield from mend_broken_links(history, roots)
            existing = filter(Path.exists, held_folders(history))
            still_held += (path.readlink() if path.is_symlink() else path for path in existing)
    if still_held:
        size = size_in_words(
            sum(path.stat().st_size for folder in still_held for path in folders.checkpoint_files(folder))
        )
        yield "\n".join(
            [
                f"These checkpoints lack some of their scores, so their weights stay held ({size}):",
                *(f"  {folder}" for folder in still_held),
                "The next run that scores them frees this space. If you do not need their scores, delete "
                "these folders. --watch holds new checkpoints "
                f"only while the disk has room for {SPARE_CHECKPOINTS} more.",
            ]
        )
