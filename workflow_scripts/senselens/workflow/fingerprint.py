"""Hashes of what a result depends on besides its input files and settings: code, data and weights."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from senselens.files import read_json, sha256, write_json

PACKAGE = Path(__file__).resolve().parents[1]
REMEMBERED = Path(".snakemake/senselens/hashes")
LARGE = 1 << 24  # bytes from which a file's hash is remembered between runs


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def source_path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def parse(module: str) -> tuple[str, frozenset[str]]:
    """A module's code without comments, docstrings or layout; and the modules that it imports, anywhere."""
    tree, imported = ast.parse(source_path(module).read_bytes()), set()
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            and ast.get_docstring(node) is not None
        ):
            node.body = node.body[1:]
        elif isinstance(node, ast.ImportFrom):
            imported |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
    ours = (name.removeprefix("senselens.") for name in imported if name.startswith("senselens."))
    return ast.unparse(tree), frozenset(name for name in ours if source_path(name).is_file())


@cache
def code_hash(modules: tuple[str, ...], unused: tuple[str, ...] = ()) -> str:
    """Of these modules and all that they import, except by way of those that this job never runs."""
    reached, waiting = set(unused), list(modules)
    while waiting:
        if (module := waiting.pop()) not in reached:
            reached.add(module)
            waiting += parse(module)[1]
    return digest(parse(module)[0] for module in sorted(reached - set(unused)))


@cache
def file_hash(path: Path) -> str:
    status = path.stat()
    if status.st_size < LARGE:
        return sha256(path)
    # The change time moves even when a copy keeps the size and modification time.
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = REMEMBERED / digest([str(path.resolve())])
    if not memo.exists() or read_json(memo)["stamp"] != stamp:
        write_json(memo, {"stamp": stamp, "sha256": sha256(path)})
    return str(read_json(memo)["sha256"])


def content_hash(paths: Iterable[Path]) -> str:
    return digest(map(file_hash, paths))
