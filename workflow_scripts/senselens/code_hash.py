"""A hash of the code that a step runs. Comments, docstrings and layout do not change it."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from senselens.files import digest, sha256
from senselens.step import Step

PACKAGE = Path(__file__).resolve().parent
DATA_SUFFIXES = (".html", ".css", ".js", ".csv", ".yaml")


def source_path(module: str) -> Path | None:
    """The file of one of this package's modules. Other libraries' modules have none."""
    top, *parts = module.split(".")
    place = PACKAGE.joinpath(*parts)
    paths = (place / "__init__.py", place.with_suffix(".py")) if top == "senselens" else ()
    return next(filter(Path.is_file, paths), None)


def outline(node: Any) -> Any:
    """A syntax tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [outline(part) for part in node if not is_docstring(part)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, outline(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *fields]


def is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def nodes_in(statements: Iterable[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def needed_by(function: str, body: list[ast.stmt]) -> list[ast.stmt]:
    """A module's statements, without the functions that `function` never calls."""
    kept = [part for part in body if not isinstance(part, ast.FunctionDef)]
    while True:
        names = {function} | {node.id for node in nodes_in(kept) if isinstance(node, ast.Name)}
        called = [part for part in body if part not in kept and getattr(part, "name", "") in names]
        if not called:
            return kept
        kept += called


def imported_by(statements: list[ast.stmt], package: str) -> Iterator[str]:
    for node in nodes_in(statements):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{origin}.{alias.name}" for alias in node.names)
            yield from (name if source_path(name) else origin for name in names)


@cache
def read_module(module: str, function: str | None = None) -> tuple[str, frozenset[str]]:
    """A module's hash, and the modules of this package that it imports, also inside functions.

    The hash covers the module's data files, which have its name: page.html and page.css for page.py.
    """
    path = source_path(module)
    assert path, f"{module} is not a module of senselens"
    body = ast.parse(path.read_bytes()).body
    if function:
        body = needed_by(function, body)
    data = [sha256(file) for file in map(path.with_suffix, DATA_SUFFIXES) if file.exists()]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return digest([ascii(outline(body)), *data]), frozenset(filter(source_path, imported_by(body, package)))


@cache
def code_hash(step: Step) -> str:
    own, imported = read_module(step.__module__, step.__name__)
    reached, waiting = set(), list(imported)
    while waiting:
        if (module := waiting.pop()) not in reached:
            reached.add(module)
            waiting += read_module(module)[1]
    return digest([own, *(read_module(module)[0] for module in sorted(reached))])
