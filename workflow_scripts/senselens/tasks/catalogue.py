"""The names of the built-in tasks. A new benchmark is a module in benchmarks/, and a line here."""

import re
from dataclasses import replace

from senselens.errors import UserError, suggest
from senselens.files import user_path
from senselens.tasks import ioi, lm_eval_tasks, starter
from senselens.tasks.benchmarks import (
    boolq,
    hellaswag,
    lambada,
    mmlu,
    piqa,
    science,
    socialiqa,
    storycloze,
    winogrande,
)
from senselens.tasks.questions import reader as questions
from senselens.tasks.reasoning import deduction, entailmentbank, kth, proofwriter
from senselens.tasks.spec import Reader, TaskSpec

BENCHMARKS = {
    "piqa": piqa.PIQA,
    "winogrande": winogrande.WINOGRANDE,
    "hellaswag": hellaswag.HELLASWAG,
    "storycloze": storycloze.STORYCLOZE,
    "boolq": boolq.BOOLQ,
    "openbookqa": science.OPENBOOKQA,
    "openbookqa-fact": science.OPENBOOKQA_WITH_FACT,
    "arc-easy": science.ARC_EASY,
    "arc-challenge": science.ARC_CHALLENGE,
    "socialiqa": socialiqa.SOCIALIQA,
    "commonsenseqa": science.COMMONSENSEQA,
    "lambada": lambada.LAMBADA,
}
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
}
READERS: dict[str, Reader] = {
    **BENCHMARKS,
    "mmlu": mmlu,
    "lm_eval": lm_eval_tasks,
    "starter": starter,
    "questions": questions,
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
    name = f"{spec.name}-{format_name}"
    require(name, spec.reader != "lambada", "LAMBADA has no choices.")
    return replace(spec, name=name, lettered=format_name == "letters")


def usual_metric(spec: TaskSpec) -> str:
    """The headline metric that papers give. Letters are all of one length, so they need no normalising."""
    return BENCHMARKS[spec.reader].metric if spec.reader in BENCHMARKS and not spec.lettered else "acc"


def find_task(name: str, data_dir: str | None = None, seed: int = 0) -> TaskSpec:
    data_dir = str(user_path(data_dir)) if data_dir else None
    plain, _, ending = name.rpartition("-")
    if ending in FORMATS:
        return in_format(find_task(plain, data_dir, seed), ending)
    if name in BENCHMARKS:
        has_train = "train" in BENCHMARKS[name].patterns
        return TaskSpec(name, name, {"data_dir": data_dir}, has_train, lettered=name == "commonsenseqa")
    subject = name.removeprefix("mmlu-").replace("-", "_")
    if name == "mmlu" or (name.startswith("mmlu-") and subject in mmlu.SUBJECTS):
        settings = {"data_dir": data_dir, "subject": None if name == "mmlu" else subject}
        return TaskSpec(name, "mmlu", settings, lettered=True)
    if name in SUITES:
        raise UserError(
            f"{name} is a suite of {', '.join(SUITES[name])}. Name it in a config, or give one task."
        )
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
        known = [*BENCHMARKS, "mmlu", *subjects, *SUITES, *STARTERS, "ioi", *families]
        raise UserError(f"There is no task '{name}'. {suggest(name, known)}")
    if families[name] == "kth":
        return kth_task(name, first, size, seed)
    return proof_task(name, families[name], first, size, data_dir, seed)
