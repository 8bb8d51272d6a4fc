"""The names of the built-in tasks and suites, and the reader of each."""

import re
from dataclasses import replace
from typing import NamedTuple

from senselens.errors import UserError, suggest
from senselens.files import user_path
from senselens.tasks import held_out, ioi, lm_eval_files, lm_eval_tasks, starter, stored
from senselens.tasks.benchmarks import mmlu
from senselens.tasks.benchmarks.names import BENCHMARKS
from senselens.tasks.questions import reader as questions
from senselens.tasks.reasoning import deduction, entailmentbank, kth, proofwriter
from senselens.tasks.spec import Reader, TaskSpec
from senselens.tasks.suites import core, olmes

SUITES = {
    "paper": ["piqa", "winogrande", "hellaswag", "storycloze", "boolq", "openbookqa"],
    "commonsense": [
        "boolq",
        "piqa",
        "socialiqa",
        "hellaswag",
        "winogrande",
        "arc-easy",
        "arc-challenge",
        "openbookqa",
    ],
    "pretraining": ["lambada", "hellaswag", "piqa", "arc-easy", "arc-challenge", "winogrande", "openbookqa"],
    "core": list(core.TASKS),
    "olmes": list(olmes.METRICS),
    "olmes-letters": [f"{name}-letters" for name in olmes.METRICS],
}
WITH_OWN_MEAN = {"core": "CORE", "olmes": "OLMES", "olmes-letters": "OLMES"}  # each with its protocol
READERS: dict[str, Reader] = {
    **BENCHMARKS,
    "mmlu": mmlu,
    "core": core,
    "olmes": olmes,
    "lm_eval": lm_eval_tasks,
    "starter": starter,
    "questions": questions,
    "text": held_out,
    "stored": stored,
    "ioi": ioi,
    "kth": kth,
    "deduction": deduction,
    "proofwriter": proofwriter,
    "entailmentbank": entailmentbank,
}
FORMATS = ("letters", "cloze")
STARTERS = ("starter-choice", "starter-blank", "starter-yesno")
# Each family of reasoning tasks, and the letter of its first parameter. The second is the size, s.
FAMILIES = {"kth": "k", "deduction": "d", "proofwriter": "d", "entailmentbank": "d"}


def require(name: str, possible: bool, mend: str) -> None:
    """Refuse a task whose name asks for something that is not `possible`."""
    if not possible:
        raise UserError(f"Task {name} is impossible. {mend}")


def kth_task(name: str, k: int, size: int, seed: int) -> TaskSpec:
    require(name, 2 <= size <= kth.MAX_SIZE, f"Choose s from 2 to {kth.MAX_SIZE}.")
    require(name, 1 <= k <= size, f"A list of {size} numbers allows k from 1 to {size}.")
    return TaskSpec(name, "kth", {"k": k, "size": size, "seed": seed}, statements="numbers")


def proof_task(name: str, family: str, depth: int, size: int, data_dir: str | None, seed: int) -> TaskSpec:
    least = max(2, depth + 1)
    require(name, size >= least, f"At depth {depth}, choose s of at least {least}.")
    settings = {"depth": depth, "size": size, "seed": seed}
    if family == "deduction":
        possible = depth <= deduction.MAX_DEPTH and size <= deduction.MAX_SIZE
        require(name, possible, f"Choose d up to {deduction.MAX_DEPTH}, and s up to {deduction.MAX_SIZE}.")
        return TaskSpec(name, family, settings, statements="sentences")
    if family == "entailmentbank":
        require(name, depth >= 1, "An entailment tree has at least one step, so choose d of at least 1.")
    if not data_dir:
        raise UserError(
            f"Task {name} is read from its publisher's files, not from the hub. "
            f"Set data_dir (or --data-dir) to a folder that holds them in {family}/."
        )
    if family == "proofwriter":
        training = proofwriter.find_files(data_dir, depth, "train")
    else:
        training = entailmentbank.find_files(data_dir, "train")
    return TaskSpec(name, family, {**settings, "data_dir": data_dir}, bool(training), "sentences")


def in_format(spec: TaskSpec, format_name: str) -> TaskSpec:
    """Return the task with lettered options, or as cloze, under a name such as `piqa-letters`."""
    name = f"{spec.name}-{format_name}"
    require(name, spec.reader != "lambada", "LAMBADA has no choices.")
    require(name, not spec.kind, f"{spec.name} has no choices.")
    require(name, spec.reader != "core", f"CORE has one format. Ask for {spec.name}.")
    return replace(spec, name=name, lettered=format_name == "letters")


def at_revision(spec: TaskSpec, revision: str) -> TaskSpec:
    """Return a built-in task that reads this revision of its data set on the hub."""
    if spec.reader not in (*BENCHMARKS, "mmlu", "olmes") or spec.settings["data_dir"]:
        raise UserError(
            f"{spec.name} is not read from the hub here, so it has no `revision`. Remove that key."
        )
    return replace(spec, settings=spec.settings | {"revision": revision})


def usual_metric(spec: TaskSpec) -> str:
    """Return the headline metric that papers give. Letters have one length, so they need no normalising."""
    if spec.lettered:
        return "acc"
    if spec.reader == "stored":
        return spec.settings["metric"]
    if spec.reader == "core":
        return core.TASKS[spec.name].metric
    if spec.reader == "olmes":
        return olmes.METRICS[spec.settings["task"]]
    return BENCHMARKS[spec.reader].metric if spec.reader in BENCHMARKS else "acc"


class Protocol(NamedTuple):
    """The published way to score a task, such as CORE's. Without a name, the task follows none."""

    name: str = ""
    shots: int | None = None  # if it fixes their number
    metric: str | None = None  # if it fixes one


def protocol_of(spec: TaskSpec) -> Protocol:
    if spec.reader == "stored":
        return Protocol(**spec.settings["protocol"])
    if spec.reader == "core":
        return Protocol("CORE", core.TASKS[spec.name].shots, usual_metric(spec))
    if spec.reader == "olmes":
        return Protocol("OLMES", olmes.SHOTS, usual_metric(spec))
    return Protocol("lm-eval" if spec.reader in (*BENCHMARKS, "mmlu", "lm_eval") else "")


def has_own_prompt(spec: TaskSpec) -> bool:
    """Return whether a benchmark is asked with a prompt that lm-eval does not have."""
    if benchmark := BENCHMARKS.get(spec.reader):
        return not benchmark.lm_eval or benchmark.lettered != spec.lettered
    return spec.reader == "lm_eval" and spec.lettered


def unknown_task(name: str, known: list[str]) -> UserError:
    """Return the error for a name that is no built-in task, with the likeliest mend."""
    our_names = {benchmark.lm_eval: our_name for our_name, benchmark in BENCHMARKS.items()}
    if name in our_names:
        return UserError(
            f"There is no task '{name}'. That task of lm-eval is called '{our_names[name]}' here."
        )
    if lm_eval_files.is_known(name):
        return UserError(
            f"There is no built-in task '{name}', but lm-eval has it. Write {{lm_eval: {name}}}."
        )
    return UserError(f"There is no task '{name}'. {suggest(name, known)}")


def find_task(name: str, data_dir: str | None = None, seed: int = 0) -> TaskSpec:
    """Return the built-in task of this name, such as `piqa`, `piqa-letters` or `kth-k2-s8`."""
    data_dir = str(user_path(data_dir)) if data_dir else None
    if name in SUITES:
        raise UserError(
            f"{name} is a suite of {', '.join(SUITES[name])}. Name it in a config, or give one task."
        )
    plain, _, ending = name.rpartition("-")
    if ending in FORMATS:
        return in_format(find_task(plain, data_dir, seed), ending)
    if benchmark := BENCHMARKS.get(name):
        has_train = benchmark.has_train(data_dir)
        spec = TaskSpec(name, name, {"data_dir": data_dir}, has_train, lettered=benchmark.lettered)
        return replace(spec, kind=benchmark.kind, shots=benchmark.shots)
    subject = name.removeprefix("mmlu-").replace("-", "_")
    if name == "mmlu" or (name.startswith("mmlu-") and subject in mmlu.SUBJECTS):
        settings = {"data_dir": data_dir, "subject": None if name == "mmlu" else subject}
        return TaskSpec(name, "mmlu", settings, lettered=True)
    if name in core.TASKS:
        return core.spec_of(name, data_dir)
    if name in olmes.METRICS:
        return olmes.spec_of(name, data_dir)
    if name == "ioi":
        return TaskSpec(name, name, {"seed": seed})
    if name in STARTERS:
        return TaskSpec(name, "starter", {"part": name.removeprefix("starter-")})
    # The name is rebuilt from its numbers, so that a task has one spelling and a typo gets a usable hint.
    numbers = [int(number) for number in re.findall(r"[0-9]+", name)]
    first, size = numbers if len(numbers) == 2 else (1, 8)
    families = {f"{family}-{letter}{first}-s{size}": family for family, letter in FAMILIES.items()}
    if name not in families:
        subjects = [f"mmlu-{subject}" for subject in mmlu.SUBJECTS if name.startswith("mmlu")]
        members = SUITES.get(name.partition("-")[0], [])
        raise unknown_task(
            name, [*BENCHMARKS, "mmlu", *subjects, *SUITES, *members, *STARTERS, "ioi", *families]
        )
    if families[name] == "kth":
        return kth_task(name, first, size, seed)
    return proof_task(name, families[name], first, size, data_dir, seed)
