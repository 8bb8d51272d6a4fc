"""The YAML files of lm-eval's tasks, read without importing it, which would make planning slow."""

import re
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from senselens.errors import UserError
from senselens.files import matching_paths

# A line such as `task: piqa`, or `tag:` with the list below it.
NAMING = re.compile(r"^(?:task|group):(.*)|^tag:(.*(?:\n\s*- .*)*)", re.MULTILINE)
RUNS_CODE = re.compile(r"(?<![\w.])(eval|exec)\(|\b(parse_expr|sympify)\(|code_eval")


def files_defining(names: Iterable[str], folder: Path) -> Iterator[Path]:
    """Yield the files in a folder, or below it, that define a task, a group or a tag of these names."""
    wanted = set(names)
    for path in matching_paths(folder / "**/*.yaml"):
        lines = NAMING.findall(path.read_text(encoding="utf-8", errors="replace")) if path.is_file() else []
        if not wanted.isdisjoint(re.findall(r"[\w.+:-]+", " ".join(map("".join, lines)))):
            yield path


def is_known(name: str) -> bool:
    """Return whether lm-eval is installed, and has a task of this name."""
    package = find_spec("lm_eval")
    return bool(
        package and package.origin and any(files_defining([name], Path(package.origin).with_name("tasks")))
    )


def texts_in(node: yaml.Node) -> Iterator[str]:
    """Yield every text in a YAML document. `!function utils.answer` stands for the file utils.py."""
    if isinstance(node, yaml.ScalarNode):
        yield f"{node.value.rpartition('.')[0]}.py" if node.tag == "!function" else node.value
    for part in node.value if isinstance(node, yaml.CollectionNode) else ():
        yield from texts_in(part[1] if isinstance(node, yaml.MappingNode) else part)


def texts_by_key(path: Path) -> dict[str, list[str]]:
    """Return the texts under each top-level key of a YAML file."""
    try:
        document: Any = yaml.compose(path.read_bytes())
        return {key.value: list(texts_in(value)) for key, value in document.value}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise UserError(f"{path} is not a YAML file of `key: value` lines. Mend it.") from None


def named_files(path: Path, seen: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a YAML file, and the files that it names: data, functions, includes and a group's members."""
    yield path
    keys = texts_by_key(path)
    members = files_defining(keys.get("task", ()), path.parent) if "group" in keys else ()
    named = [(member, True) for member in members]
    for key, texts in keys.items():
        for text in (text for text in texts if key == "include" or "." in text):
            matches = [*matching_paths(text), *matching_paths(path.parent / text)]
            named += [(match, key == "include") for match in matches]
    for file, is_yaml in named:
        if file.is_file() and not any(map(file.samefile, (path, *seen))):
            yield from named_files(file, (path, *seen)) if is_yaml else [file]


def may_run_code(grader: Any) -> bool:
    """Return whether a task's grader may run what the model wrote.

    Some tasks evaluate a model's formula without saying so. lm-eval's have their helpers in the same folder.
    """
    if not hasattr(grader, "__code__"):
        return False
    path = Path(grader.__code__.co_filename)
    sources = path.parent.glob("*.py") if "lm_eval" in path.parts else [path]
    return any(RUNS_CODE.search(source.read_text(encoding="utf-8", errors="replace")) for source in sources)
