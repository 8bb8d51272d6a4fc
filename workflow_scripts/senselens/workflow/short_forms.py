"""Turns the plain strings of a config into full entries, so that a command line needs no YAML.

    models=gpt2,out/          [gpt2, {path: out/}]
    'models=runs/old-s*'      [{name: old, runs: runs/old-s*}]
    'models=sweep/*'          [{path: sweep/a}, {path: sweep/b}]
    tasks=questions.xlsx      [{name: questions, eval: questions.xlsx}]

All else is left as it is, for the study to read or to refuse.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal

from senselens.errors import UserError
from senselens.files import is_pattern, matching_paths, user_path
from senselens.files.sheets.tables import SUFFIXES
from senselens.grouping import group_by
from senselens.models.catalogue import CATALOGUE, TINY_NEO
from senselens.models.folders import step_in
from senselens.models.ownership import Histories
from senselens.models.training_run import survey
from senselens.study.config import as_list
from senselens.study.entries import listed_folders
from senselens.study.result_folders import results_in
from senselens.tasks.catalogue import FORMATS, SUITES
from senselens.workflow.path_names import distinct_names, name_from_path
from senselens.workflow.patterns import names_seeds, names_several_runs

STEP_WILDCARD = re.compile(r"(?i)(step|checkpoint|ckpt|iter|iteration|epoch)s?[-_=]?\d*[*?[]")


def finds_a_path(text: str) -> bool:
    """Return whether a text is the path of something that exists, or a pattern that matches something."""
    with suppress(OSError):  # A long list is too long for a file's name.
        return user_path(text).exists() or bool(matching_paths(user_path(text)))
    return False


def split_at_commas(text: str, names: Collection[str] = ()) -> list[str]:
    """Return the entries in a text such as "gpt2,out/".

    A comma separates nothing if it is part of a path that exists, as in runs/lr=1,bs=8, or of one of `names`.
    """
    if "," not in text:
        return [text]
    pieces, entries = text.split(","), []
    while pieces:
        longest_first = (",".join(pieces[:count]).strip() for count in range(len(pieces), 1, -1))
        entry = next((part for part in longest_first if part in names or finds_a_path(part)), pieces[0])
        entries.append(entry.strip())
        del pieces[: entry.count(",") + 1]
    return [entry for entry in entries if entry]


def listed_entries(value: Any, names: Collection[str] = ()) -> list[Any]:
    """Return the value of a key as a list, in which each string is one entry."""
    parts = (split_at_commas(entry, names) if isinstance(entry, str) else [entry] for entry in as_list(value))
    return [entry for part in parts for entry in part]


def meaning_of(pattern: str) -> Literal["one entry", "seeds", "models"]:
    """Return what a pattern's matches are.

    They are one entry if they are a run's checkpoints, as in out/step*, or other tools' logs. They are seeds
    only if the pattern says so.
    """
    if names_several_runs(pattern):
        return "seeds" if names_seeds(pattern) else "models"
    steps = {step_in(path.name) for path in matching_paths(user_path(pattern))} - {None}
    if len(steps) > 1 or STEP_WILDCARD.search(pattern):
        return "one entry"
    are_seeds = names_seeds(pattern)
    (listed,) = listed_folders([pattern])
    with suppress(UserError):  # They cannot be one run, as when runs/*/final finds the same step in each.
        folder = survey(listed, Histories([listed]))
        if listed.checkpoints or folder.is_series or (not are_seeds and results_in(folder, waits=True)):
            return "one entry"
    return "seeds" if are_seeds else "models"


def matching_models(text: str) -> list[str]:
    """Return the folders and GGUF files of a pattern such as models/*. Any other text gives itself."""
    if not (is_pattern(text) and meaning_of(text) == "models"):
        return [text]
    paths = matching_paths(user_path(text))
    return [str(path) for path in paths if path.is_dir() or path.suffix == ".gguf"] or [text]


def model_entry(text: str) -> str | dict[str, str]:
    """Return the entry for a folder or a pattern, or else the text itself.

    If a folder has the name of a model in the catalogue, the study decides which of the two is meant.
    """
    if is_pattern(text) and meaning_of(text) == "seeds":
        return {"name": name_from_path(text), "runs": text}
    is_name = text.lower() in (*CATALOGUE, TINY_NEO, "")
    is_path = text.endswith("/") or is_pattern(text) or finds_a_path(text)
    return {"path": text} if is_path and not is_name else text


def task_entry(text: str) -> str | dict[str, str]:
    """Return the entry for a file of questions, or else the text itself."""
    path = user_path(text)
    if "/" in text and path.is_dir():
        raise UserError(
            f"`tasks` has the folder {text}. For questions, give their file. For held-out text, write "
            f"{{name: {name_from_path(text)}, text: {text}}}."
        )
    is_file = path.suffix.lower() in SUFFIXES or (path.suffix and path.is_file())
    return {"name": name_from_path(text), "eval": text} if is_file else text


def names_apart(names: Mapping[str, str]) -> dict[str, str]:
    """Return a longer name for each path that has the same name as another. `names` has each path's name."""
    longer_names: dict[str, str] = {}
    for namesakes in group_by(names, names.__getitem__).values():
        spellings = list(group_by(namesakes, lambda text: user_path(text).resolve()).values())
        if len(spellings) > 1:
            for texts, name in zip(
                spellings, distinct_names([first for first, *_ in spellings]), strict=True
            ):
                longer_names |= dict.fromkeys(texts, name)
    return longer_names


def model_entries(value: Any) -> list[Any]:
    """Return the value of `models` as a list of entries. Folders of one name get longer names."""
    models = [
        model
        for entry in listed_entries(value)
        for model in (matching_models(entry) if isinstance(entry, str) else [entry])
    ]
    full_entries: dict[str, dict[str, str]] = {}
    for text in (model for model in models if isinstance(model, str)):
        if isinstance(entry := model_entry(text), dict):
            full_entries[text] = entry
    names = {
        text: entry.get("name") or listed_folders([text])[0].name for text, entry in full_entries.items()
    }
    for text, name in names_apart(names).items():
        full_entries[text]["name"] = name
    return [full_entries.get(model, model) if isinstance(model, str) else model for model in models]


def task_entries(value: Any) -> list[Any]:
    """Return the value of `tasks` as a list of entries. Files of one name get longer names."""
    named = [str(entry["name"]) for entry in as_list(value) if isinstance(entry, Mapping) and "name" in entry]
    # A string may repeat the name of an entry, or ask for that task in another format.
    known_names = {*named, *(f"{name}-{task_format}" for name in named for task_format in FORMATS)}
    tasks = listed_entries(value, known_names)
    texts = [task for task in tasks if isinstance(task, str) and task not in known_names]
    full_entries = {text: entry for text in texts if isinstance(entry := task_entry(text), dict)}
    for text, name in names_apart({text: entry["name"] for text, entry in full_entries.items()}).items():
        full_entries[text]["name"] = name
    taken = known_names.union(*([text, *SUITES.get(text, ())] for text in texts if text not in full_entries))
    for text, entry in full_entries.items():
        if entry["name"] in taken:
            raise UserError(
                f"`tasks` has {text}, and another task that is named {entry['name']}. Rename the file, or "
                f"write it as {{name: mine, eval: {text}}}."
            )
    return [full_entries.get(task, task) if isinstance(task, str) else task for task in tasks]


def with_full_entries(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config in which the short forms of `models`, `tasks`, `stages` and `shots` are written out."""
    readers = {
        "models": model_entries,
        "tasks": task_entries,
        "stages": listed_entries,
        "shots": listed_entries,
    }
    return {key: readers[key](value) if key in readers else value for key, value in config.items()}
