"""Loads a task of lm-eval, with its data or without, so that its code gives the same result every time."""

import random
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from senselens.errors import UserError, cause_of
from senselens.files import user_path
from senselens.tasks.lm_eval_files import may_run_code, texts_by_key

YAML = (".yaml", ".yml")
PYTHON_SEED, NUMPY_SEED, TORCH_SEED = 0, 1234, 1234  # lm-eval's defaults
USE_LM_EVAL = "Run it with `senselens lm-eval` instead."


class LoadedTasks(NamedTuple):
    members: dict[str, Any]  # by name: the one task, or the tasks of a group
    groups: dict[str, Any]


class InitialisedWithoutData(Exception):
    """The signal that ends a task's constructor at the point where it first asks for its rows."""


def reseed() -> None:
    """Seed the global generators as lm-eval does."""
    import numpy as np
    import torch

    random.seed(PYTHON_SEED)
    np.random.seed(NUMPY_SEED)
    torch.default_generator.manual_seed(TORCH_SEED)


@contextmanager
def seeded() -> Iterator[None]:
    """Run a task's own code with lm-eval's seeds, and give the caller its random state back afterwards."""
    import numpy as np
    import torch

    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if find_spec("langdetect"):  # IFEval guesses languages with it, and it has a generator of its own
            undo.enter_context(patch("langdetect.DetectorFactory.seed", PYTHON_SEED))
        reseed()
        yield


@contextmanager
def fresh_processing() -> Iterator[None]:
    """Process a task's rows as on a new machine. The downloaded data are still taken from the cache.

    `datasets` keeps the result of each `map`. So GPQA's options would stay as some earlier program, with
    another seed or none, has shuffled them. Switching the cache off is no mend: lm-eval processes the rows
    several times, and each time would shuffle them anew.
    """
    from datasets import Dataset

    usual_path = Dataset._get_cache_file_path
    with tempfile.TemporaryDirectory(prefix="senselens-", ignore_cleanup_errors=True) as folder:

        def temporary_path(dataset: Dataset, fingerprint: str) -> str:
            return str(Path(folder, Path(usual_path(dataset, fingerprint)).name))

        with patch.object(Dataset, "_get_cache_file_path", temporary_path):
            yield


@contextmanager
def without_data() -> Iterator[None]:
    """Let a new task in this block set up its filters and metrics, and load no rows."""
    from lm_eval.api.task import ConfigurableTask

    usual_init = ConfigurableTask.__init__

    def stop() -> None:
        raise InitialisedWithoutData

    def init(task: Any, *arguments: Any, **options: Any) -> None:
        task.download, task.fewshot_docs = lambda *_, **__: None, stop
        with suppress(InitialisedWithoutData):
            usual_init(task, *arguments, **options)

    with patch.object(ConfigurableTask, "__init__", init):
        yield


def fault_of(error: Exception) -> str:
    """Describe an error from a task's code. Python's own messages mean little without that context."""
    if isinstance(error, AttributeError | TypeError | LookupError | AssertionError | NameError):
        return f"the task's code failed with {type(error).__name__} ({cause_of(error)})"
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it needs the Python package {error.name}, which is not installed"
    return cause_of(error)


@cache
def built_in_tasks() -> Any:
    from lm_eval.tasks import TaskManager

    return TaskManager()  # which takes seconds, as it reads thousands of files


def load_file(path: Path) -> Any:
    """Load a YAML file. A group's members are looked for in its folder, and then in lm-eval."""
    from lm_eval.tasks import TaskManager

    if not (group := texts_by_key(path).get("group")):
        return TaskManager(include_defaults=False).load([str(path)])

    def load_group(include_defaults: bool) -> Any:
        manager = TaskManager(include_path=path.parent, include_defaults=include_defaults)
        if not path.samefile(other := manager.task_index[group[0]].yaml_path):
            raise ValueError(f"{other} has the name {group[0]} too. Rename one of them.")
        reseed()  # the first attempt may have drawn numbers
        return manager.load(group)  # it cannot load a group by its path

    with suppress(Exception):
        return load_group(include_defaults=False)
    return load_group(include_defaults=True)


def refuse_unsupported(name: str, task: Any) -> None:
    """Refuse a task that runs the model's code, judges its choices itself, or has images or sound."""
    from lm_eval.api.task import ConfigurableTask

    config = task.config
    graders = [config.process_results, *(metric.get("metric") for metric in config.metric_list or ())]
    if config.unsafe_code or "code_eval" in graders or any(map(may_run_code, graders)):
        raise UserError(f"The lm-eval task {name} runs code that the model wrote. senselens never does.")
    has_own_grader = config.process_results or type(task).process_results != ConfigurableTask.process_results
    if has_own_grader and task.OUTPUT_TYPE in ("multiple_choice", "loglikelihood"):
        raise UserError(f"The lm-eval task {name} has its own way to judge the choices. {USE_LM_EVAL}")
    if config.doc_to_image or config.doc_to_audio:
        raise UserError(f"The lm-eval task {name} has images or sound. {USE_LM_EVAL}")


def load_checked(name: str) -> LoadedTasks:
    """Load a task or a group by its name or its YAML file, and refuse one that senselens cannot score."""
    try:
        loaded = load_file(user_path(name)) if name.endswith(YAML) else built_in_tasks().load([name])
    except Exception as error:  # from lm-eval, the hub, or the task's own code
        raise UserError(f"lm-eval could not load the task {name}: {fault_of(error)}") from None
    for member, task in loaded["tasks"].items():
        refuse_unsupported(member, task)
    if len(kinds := {task.OUTPUT_TYPE for task in loaded["tasks"].values()}) > 1:
        raise UserError(f"The lm-eval group {name} mixes {' and '.join(sorted(kinds))}. List its members.")
    return LoadedTasks(loaded["tasks"], loaded.get("groups", {}))


@contextmanager
def tasks_with_data(name: str) -> Iterator[LoadedTasks]:
    """Load a task or a group with its rows, which are those that lm-eval gets. Use it only in this block."""
    with fresh_processing(), seeded():
        yield load_checked(name)


def tasks_without_data(name: str) -> dict[str, Any]:
    """Return a task, or the members of a group, ready to mark answers. No rows are loaded."""
    with without_data(), seeded():
        return load_checked(name).members


def accepted_answers(task: Any, document: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the right answers of a written item. An empty one gets a line break before it, to be scored."""
    target = task.doc_to_target(document)
    if task.config.doc_to_choice and isinstance(target, int):
        target = task.doc_to_choice(document)[target]
    answers = tuple(map(str, target if isinstance(target, list) and target else [target]))
    return answers if answers[0] else ("\n", *answers)
