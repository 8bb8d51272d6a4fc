"""Loads a checkpoint through the user's own function, and notes which of her files that has read."""

import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from senselens.errors import UserError, suggest, users_traceback
from senselens.files import ALSO_READ, digest, portable, sha256
from senselens.models.devices import available_gpus
from senselens.models.loader_layouts import companions
from senselens.models.resolved import ResolvedModel, own_files, refuse_changed
from senselens.models.spec import loader_parts
from senselens.scoring.scorer import Scorer

PACKAGE = Path(__file__).resolve().parents[1]
SYSTEM_FOLDERS = (
    str(PACKAGE),
    sysconfig.get_path("stdlib"),
    "/proc",
    "/sys",
    "/dev",
    "/etc",
    "/usr/lib",
    "/usr/share",
)


def is_users_file(path: Path) -> bool:
    """Return whether a file is the user's, and no part of senselens, a library or the system."""
    is_installed = not {"site-packages", "dist-packages", "__pycache__"}.isdisjoint(path.parts)
    return (
        not is_installed and not any(map(path.absolute().is_relative_to, SYSTEM_FOLDERS)) and path.is_file()
    )


@contextmanager
def files_opened() -> Iterator[list[Path]]:
    """Yield a list that gets each file which Python opens for reading in this block."""
    opened: list[Path] = []
    is_listening = True

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and is_listening and isinstance(arguments[0], str | os.PathLike):
            opened.extend([Path(arguments[0])] if arguments[2] & os.O_ACCMODE == os.O_RDONLY else [])

    sys.addaudithook(listen)  # which cannot be removed again
    try:
        yield opened
    finally:
        is_listening = False


def imported_files() -> Iterator[Path]:
    names = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return (Path(name) for name in names if isinstance(name, str))


def imported_function(loader: str) -> Callable[..., Any]:
    """Import the user's file as Python would import a module, with its folder and this one on the path."""
    file, name = loader_parts(loader)
    sys.path[:0] = [
        folder for folder in (str(file.resolve().parent), str(Path.cwd())) if folder not in sys.path
    ]
    spec = spec_from_file_location(file.stem, file.resolve())
    assert spec and spec.loader
    module = sys.modules.get(file.stem)
    if getattr(module, "__file__", None) != spec.origin:
        module = module_from_spec(spec)
        sys.modules.setdefault(file.stem, module)  # A pickled network finds its classes by this name.
        spec.loader.exec_module(module)
    if not callable(function := getattr(module, name, None)):
        defined = [
            key for key, value in vars(module).items() if getattr(value, "__module__", None) == file.stem
        ]
        raise UserError(f"{file} has no function '{name}'. {suggest(name, defined)}")
    return function


def call_loader(resolved: ResolvedModel) -> Any:
    """Return what the user's function gives for the checkpoint. Its errors get her own traceback."""
    gpu = next(iter(available_gpus(resolved.name)), None)
    arguments, sys.argv = sys.argv, [str(resolved.loader)]  # Her file may parse the command line.
    try:
        load = imported_function(str(resolved.loader))
        return load(Path(resolved.source), f"{gpu.kind}:{gpu.number}" if gpu else "cpu")
    except (Exception, SystemExit) as error:
        refuse_changed(resolved)  # The trainer may just have deleted the checkpoint.
        cause = str(error) if isinstance(error, UserError) else users_traceback(error)
        if isinstance(error, IsADirectoryError):
            cause += "\nIf the checkpoint is one file without a step in its name, give that file as `path`."
        raise UserError(f"{resolved.loader} failed on {resolved.source}.\n{cause}") from error
    finally:
        sys.argv = arguments


def scorer_from_loader(resolved: ResolvedModel) -> Scorer:
    """Return the scorer of the model that the entry's `loader` gives for this checkpoint."""
    refuse_changed(resolved)
    with files_opened() as opened:
        loaded = call_loader(resolved)
    refuse_changed(resolved)  # while it was read
    if not isinstance(scorer := getattr(loaded, "scorer", None), Scorer):
        raise UserError(
            f"{resolved.loader} returns a {type(loaded).__name__}. End it with:\n"
            "    return senselens.load_model(net, tokenizer=tokenizer, window=window)"
        )
    code = {loader_parts(str(resolved.loader))[0], *filter(is_users_file, imported_files())}
    data = set(filter(is_users_file, opened)) - set(own_files(resolved))
    ALSO_READ.update({portable(path.absolute()): sha256(path) for path in code | data})
    # A file such as meta_000500.json differs between checkpoints, so it is no part of the loader's version.
    of_checkpoint = {path.resolve() for path in companions(Path(resolved.source))}
    shared = code | {path for path in data if path.resolve() not in of_checkpoint}
    facts = {key: getattr(resolved, key) for key in ("name", "source", "revision", "loader")}
    scorer.name = resolved.name
    scorer.facts = facts | {"loader_code": digest(sorted(set(map(sha256, shared))))}
    return scorer
