"""A hash of a module and of all that it imports. Comments, docstrings and layout do not change it."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from senselens.files import digest, read_json, sha256, user_path, write_json

PACKAGE = Path(__file__).resolve().parents[1]
DATA_SUFFIXES = (".html", ".css", ".js", ".csv", ".yaml")


@cache
def modules() -> dict[str, Path]:
    """Return the file of each module of this package."""
    parts = {path: path.relative_to(PACKAGE).with_suffix("").parts for path in PACKAGE.rglob("*.py")}
    return {".".join(["senselens", *parts[path]]).removesuffix(".__init__"): path for path in parts}


def outline(node: Any) -> Any:
    """Return a syntax tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [outline(part) for part in node if not is_docstring(part)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, outline(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *fields]


def is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def imported_by(tree: ast.Module, package: str) -> Iterator[tuple[str, str]]:
    """Yield each imported name with the module that it is taken from. The name may be a module too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{origin}.{alias.name}", origin) for alias in node.names)


def parsed(path: Path, package: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the hash of a file's outline, and what it imports.

    To parse the whole package takes seconds, so the answer is cached by the file's content.
    """
    cache_home = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    remembered = cache_home / "senselens/outlines" / digest([sha256(path), package, sha256(Path(__file__))])
    with suppress(OSError, ValueError):
        return tuple(read_json(remembered))
    tree = ast.parse(path.read_bytes())
    answer = digest([ascii(outline(tree))]), list(imported_by(tree, package))
    with suppress(OSError):
        write_json(remembered, answer)
    return answer


@cache
def read_module(module: str) -> tuple[str, frozenset[str]]:
    """Return a module's own hash, and the modules of this package that it imports, also inside functions.

    The hash covers the data files that have the module's name: page.html and page.css for page.py.
    """
    path = modules()[module]
    outline_hash, imports = parsed(path, module if path.stem == "__init__" else module.rpartition(".")[0])
    data = [sha256(file) for file in map(path.with_suffix, DATA_SUFFIXES) if file.exists()]
    imported = {name if name in modules() else origin for name, origin in imports}
    if "importlib" in imported:  # with import_module, it can import any module by its name
        imported |= modules().keys()
    return digest([outline_hash, *data]), frozenset(imported & modules().keys())


def dependencies(module: str) -> set[str]:
    """Return the module and all modules of this package that it imports, directly or through others."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += read_module(name)[1]
    return reached


@cache
def code_hash(module: str) -> str:
    """Return a hash that changes whenever the code of the module or of any of its `dependencies` does."""
    return digest(read_module(name)[0] for name in sorted(dependencies(module)))
