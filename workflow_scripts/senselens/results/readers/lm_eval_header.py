"""What lm-eval's results_{date}.json says: its tasks, their figures, and how they were asked."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from senselens.errors import UserError
from senselens.files import digest, read_json, sha256
from senselens.results.logs import LogEntry, is_same_figure, usable_name
from senselens.results.stored import ABSENT, StoredScores
from senselens.statistics.metrics import BITS

DATE = r"_(\d{4}-\d\d-\d\dT[\d.-]+)"
RESULTS_NAME = re.compile(rf".*{DATE}\.json|results.*\.json")
SAMPLES_NAME = re.compile(rf"samples_.*{DATE}\.jsonl")
WRITING_SECONDS = 600  # for which lm-eval may go on writing samples after its results
NO_SAMPLES = (
    "{} has no samples of {}, and a verdict needs each item's result. Run lm-eval with --log_samples."
)
QUANTISING_ARGUMENTS = ("load_in_4bit", "load_in_8bit", "quantization", "autogptq", "gptqmodel")
UNSET = ("none", "false", "")
OUR_METRIC_NAMES = {"acc_mutual_info": "acc_pmi"}


@dataclass(frozen=True)
class Figure:
    """One figure that lm-eval states for a task."""

    metric: str
    filter: str
    value: float


@dataclass(frozen=True)
class Header:
    """The content of one results_{date}.json."""

    path: Path
    content: dict[str, Any]

    @property
    def date(self) -> str:
        return date[1] if (date := re.search(rf"{DATE}\.json$", self.path.name)) else ""

    def samples_path(self, task: str) -> Path:
        return self.path.with_name(f"samples_{task}_{self.date}.jsonl")

    def entry(self, task: str, part: str) -> Any:
        """Return a task's entry in a part of the file, such as "n-shot". An old lm-eval lacks some parts."""
        return (self.content.get(part) or {}).get(task)

    def config(self, task: str) -> dict[str, Any]:
        return self.entry(task, "configs") or {}

    def is_text(self, task: str) -> bool:
        return self.config(task).get("output_type") == "loglikelihood_rolling"

    def item_count(self, task: str, which: str = "effective") -> int | None:
        return (self.entry(task, "n-samples") or {}).get(which)

    def figures(self, task: str) -> dict[str, Figure]:
        """Return a task's figures by our names. Any filter but the first is named, as in "f1,strict"."""
        stated = (
            Figure(key.partition(",")[0], key.partition(",")[2], value)
            for key, value in (self.entry(task, "results") or {}).items()
            if "," in key and "_stderr," not in key and isinstance(value, int | float)
        )
        places = {
            entry.get("name"): at for at, entry in enumerate(self.config(task).get("filter_list") or ())
        }
        measured = (figure for figure in stated if figure.metric != "bypass")  # as --predict_only writes
        figures = sorted(measured, key=lambda figure: (places.get(figure.filter, 0), figure.filter))
        return {
            OUR_METRIC_NAMES.get(figure.metric, figure.metric)
            + ("" if figure.filter == figures[0].filter else f",{figure.filter}"): figure
            for figure in figures
        }

    def members(self, name: str) -> list[str]:
        """Return the tasks of a group, also those of groups inside it. A task is its own only member."""
        children = self.entry(name, "group_subtasks")
        return [member for child in children for member in self.members(child)] if children else [name]

    def is_mean_of_members(self, group: str, by_size: bool) -> bool:
        """Return whether a group's figures are the mean of its members', weighed by size or equally."""
        members = {member: self.figures(member) for member in self.members(group)}
        checks = []
        for name, figure in self.figures(group).items():
            if with_figure := [member for member, figures in members.items() if name in figures]:
                sizes = [(self.item_count(member) or 1) if by_size else 1 for member in with_figure]
                mean = fmean((members[member][name].value for member in with_figure), sizes)
                checks.append(is_same_figure(mean, figure.value))
        return bool(checks) and all(checks)

    def weighting(self, group: str) -> Literal["", "equal", "by size"]:
        """Return how a group's figures weigh its members, or "" if they do not show it."""
        by_size, equal = (self.is_mean_of_members(group, by_size) for by_size in (True, False))
        return "" if by_size == equal else "by size" if by_size else "equal"

    def tasks(self, names: Sequence[str] | None = None) -> Iterator[str]:
        """Yield what becomes a task. A group whose figure is no mean of its members gives those instead."""
        if names is None:
            groups = self.content.get("group_subtasks") or {}
            inner = {child for children in groups.values() for child in children}
            names = [name for name in self.content["results"] if name not in inner]
        for name in names:
            children = self.entry(name, "group_subtasks")
            is_mean = any(self.is_mean_of_members(name, by_size) for by_size in (True, False))
            # Over the domains of one task of text, each byte would count equally, and not each member.
            has_text = any(map(self.is_text, self.members(name)))
            yield from self.tasks(children) if children and (has_text or not is_mean) else [name]

    @property
    def model_name(self) -> str:
        """Return the model's name with what else picks its weights, such as "pythia-70m step1000"."""
        arguments = self.content.get("config", {}).get("model_args") or {}
        if isinstance(arguments, str):
            arguments = dict(part.partition("=")[::2] for part in arguments.split(","))
        parts = [self.content.get("model_name") or arguments.get("pretrained")]
        parts += (arguments.get(key) for key in ("revision", "subfolder", "gguf_file"))
        parts += (key for key in QUANTISING_ARGUMENTS if str(arguments.get(key)).lower() not in UNSET)
        return " ".join(str(part) for part in parts if part and part != "main")

    def conditions(self, task: str) -> dict[str, str]:
        """Return the settings that decide a task's results, so that a verdict can say where logs differ."""
        members = self.members(task)
        versions = {str(self.entry(member, "versions")).removesuffix(".0") for member in members}
        settings = {
            json.dumps([config.get("generation_kwargs"), config.get("repeats") or 1], sort_keys=True)
            for config in map(self.config, members)
        }
        first_filters = {
            figure.filter for member in members for figure in list(self.figures(member).values())[:1]
        }
        return {
            "task version": " and ".join(sorted(versions)),
            "chat template": self.content.get("chat_template_sha") or ABSENT,
            "system prompt": self.content.get("system_instruction_sha") or ABSENT,
            "filter": " and ".join(sorted(first_filters)),
            "generation settings": digest(sorted(settings)),
        }


@lru_cache(maxsize=4)
def parsed(path: Path, _content_hash: str) -> Any:
    return read_json(path)


def read_header(path: Path) -> Header | None:
    """Return the header in a file that is named like one, or None if it is some other JSON file."""
    try:
        content = parsed(path, sha256(path))
    except ValueError:
        raise UserError(f"{path} is cut off, or is not JSON. Copy it again, or move it away.") from None
    is_header = (
        isinstance(content, dict) and isinstance(content.get("results"), dict) and "versions" in content
    )
    return Header(path, content) if is_header else None


def describe_task(header: Header, task: str) -> LogEntry:
    """Return the entry of one task or group, with the reason if it cannot be used."""
    members, figures = header.members(task), list(header.figures(task))
    files = [header.path, *filter(Path.exists, map(header.samples_path, members))]
    lacking = next((member for member in members if not header.samples_path(member).exists()), None)
    failure = NO_SAMPLES.format(header.path, lacking) if lacking else ""
    if not figures:
        failure = f"{header.path} has no figure for {task}. Run lm-eval without --predict_only."
    is_text = header.is_text(task)
    content_hash = digest(map(sha256, files))
    task_hashes = [header.entry(member, "task_hashes") for member in members]
    scores = StoredScores(
        usable_name(task),
        shots=max(header.entry(member, "n-shot") or 0 for member in members),
        format="lm-eval",
        path=str(header.path),
        content_hash=content_hash,
        items_hash=digest(task_hashes) if all(task_hashes) else content_hash,
        metric=BITS if is_text else "acc" if "acc" in figures or not figures else figures[0],
        is_text=is_text,
        weighting=header.weighting(task),
        logged_task=task,
    )
    return LogEntry(
        scores,
        header.model_name,
        tuple(files),
        header.date,
        tool_folder=header.content.get("model_name_sanitized") or "",
        failure=failure,
        may_be_running=time.time() - header.path.stat().st_mtime < WRITING_SECONDS,
    )


def describe(files: Sequence[Path]) -> Iterator[LogEntry]:
    """Yield each task of each run of lm-eval among these files."""
    headers = filter(None, (read_header(path) for path in files if RESULTS_NAME.fullmatch(path.name)))
    runs = set()
    for header in headers:
        runs.add((header.path.parent, header.date))
        yield from (describe_task(header, task) for task in header.tasks())
    for path in files:
        if (named := SAMPLES_NAME.fullmatch(path.name)) and (path.parent, named[1]) not in runs:
            raise UserError(
                f"{path} has no results_{named[1]}.json beside it, so its run may have failed, and it cannot "
                "be checked. Copy that file too, or move this one away."
            )
