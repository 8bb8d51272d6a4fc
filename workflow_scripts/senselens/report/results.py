"""Everything that the report is made from: the stages' tables and figures, and all that is behind them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import pandas as pd

from senselens.files import provenance_if_any, read_csv, read_provenance, why_skipped
from senselens.files.paths import EXPLANATIONS, ITEMS, PAIRS, SCORES, TABLE, VERDICTS, path_regex
from senselens.files.typed import read_typed
from senselens.report.cells import Cell, Number, whole
from senselens.results.manifest import Manifest
from senselens.tasks.pairs import Pair, read_pairs

FEWEST_FOR_A_FINDING = 30  # items or pairs
Typed = TypeVar("Typed")


@dataclass
class Result:
    """A result file, with the wildcards of its path."""

    path: Path
    task: str = ""
    model: str = ""
    shots: int = 0

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_provenance(self.path)

    @property
    def uses_head(self) -> bool:
        return self.record.get("model", {}).get("score") in ("linear head", "blend")

    @property
    def is_held_out(self) -> bool:
        """Whether it is measured on half of its task's items."""
        return Path(str(self.record.get("items"))).stem.startswith("heldout")


class Results:
    def __init__(self, folder: Path, files: list[Path], manifest: Manifest) -> None:
        """Index the files that the report is made from. `folder` is results/."""
        self.manifest, self.label = manifest, manifest.label
        self.skipped = {path.relative_to(folder): reason for path in files if (reason := why_skipped(path))}
        names = {path: path.relative_to(folder) for path in files}
        self.names = {path: name.as_posix() for path, name in names.items() if name not in self.skipped}
        self.warnings = [
            warning for path in files for warning in provenance_if_any(path).get("printed_warnings", ())
        ]
        self.typed: dict[str, Any] = {}
        self.tables: dict[str, pd.DataFrame] = {}
        self.files_by_pattern: dict[str, list[Result]] = {}
        self.pairs: dict[Path, dict[tuple[int, str], Pair]] = {}
        self.held_out: dict[str, set[tuple[str, str, int]]] = {}
        for verdicts in self.find(VERDICTS):
            for case in provenance_if_any(verdicts.path).get("stored_cases", ()):
                self.add_stored(case)

    def add_stored(self, case: dict[str, Any]) -> None:
        """Let scores that were read from a folder of results stand among the study's own scores files."""
        path = Path(SCORES.format(**case))
        if "skipped" in case:
            self.skipped[path.relative_to("results")] = case["skipped"]
        else:
            self.find(SCORES).append(result := Result(path, case["task"], case["model"], case["shots"]))
            result.record = case["record"]

    def find(self, pattern: str) -> list[Result]:
        """Return the files whose paths fit a pattern, such as ITEMS."""
        if pattern not in self.files_by_pattern:
            matches = ((path, path_regex(pattern).fullmatch(name)) for path, name in self.names.items())
            fitting = ((path, match.groupdict()) for path, match in matches if match)
            self.files_by_pattern[pattern] = [
                Result(path, names.get("task", ""), names.get("model", ""), int(names.get("shots", 0)))
                for path, names in fitting
            ]
        return self.files_by_pattern[pattern]

    def has_verdicts(self, stage: str) -> bool:
        return any(result.path.stem == stage for result in self.find(VERDICTS))

    def verdicts(self, stage: str, kind: type[Typed]) -> Typed:
        """Return the typed verdicts that a stage wrote beside its tables."""
        if stage not in self.typed:
            (path,) = (result.path for result in self.find(VERDICTS) if result.path.stem == stage)
            self.typed[stage] = read_typed(path, kind)
        return self.typed[stage]

    def table(self, name: str) -> pd.DataFrame:
        """Return a table of results/tables. It is empty if the report is without its stage."""
        if name not in self.tables:
            paths = [result.path for result in self.find(TABLE) if result.path.stem == name]
            self.tables[name] = read_csv(paths[0]) if paths else pd.DataFrame()
        return self.tables[name]

    @cached_property
    def evaluated(self) -> dict[str, Result]:
        return {items.task: items for items in self.find(ITEMS) if items.path.stem == "eval"}

    @cached_property
    def untrained(self) -> list[str]:
        """The models with random weights, which serve as controls."""
        return [name for name, subject in self.manifest.subjects.items() if subject.is_untrained]

    @cached_property
    def pair_files(self) -> dict[tuple[str, str], Path]:
        return {(pairs.task, pairs.path.stem): pairs.path for pairs in self.find(PAIRS)}

    def pair(self, task: str, line: Any) -> Pair:
        """Return the pair behind a line of a model's answers to edited items."""
        path = self.pair_files[task, line.method]
        if path not in self.pairs:
            self.pairs[path] = {(pair.original.row, pair.edit): pair for pair in read_pairs(path)}
        return self.pairs[path][line.row, line.edit]

    @cached_property
    def explanations(self) -> list[tuple[Result, int, str]]:
        """Each page that explains an answer: its folder, its row, and its address from the report."""
        return [
            (folder, row, quote(f"{self.names[folder.path]}/row{row}.html"))
            for folder in self.find(EXPLANATIONS)
            for row in sorted(int(page.stem.removeprefix("row")) for page in folder.path.glob("row*.html"))
        ]

    def notable(self, lines: pd.DataFrame, count: str | None = "n") -> pd.DataFrame:
        """Return the lines that can give a finding. They have enough items, and no untrained model."""
        names = lines.filter(["model", "reference", "base"])
        is_enough = lines[count] >= FEWEST_FOR_A_FINDING if count in lines else True
        return lines[is_enough & ~names.isin(self.untrained).any(axis=1)]

    def is_held_out(self, pattern: str, line: Any) -> bool:
        """Return whether the file behind a table's line, whose path fits `pattern`, has half the items."""
        if pattern not in self.held_out:
            self.held_out[pattern] = {
                (result.task, result.model, result.shots)
                for result in self.find(pattern)
                if result.is_held_out
            }
        return (line.task, line.model, getattr(line, "shots", 0)) in self.held_out[pattern]

    def name_cells(self, line: Any) -> dict[str, Cell]:
        """Return the cells that name a table's line: its task, its model and any shots."""
        cells: dict[str, Cell] = {"Task": line.task, "Model": self.label(line.task, line.model)}
        return cells | ({"Shots": whole(line.shots)} if hasattr(line, "shots") else {})

    def n_cell(self, pattern: str, line: Any) -> Number:
        return whole(line.n).noted("*" if self.is_held_out(pattern, line) else "")

    def subject(self, pattern: str, line: Any) -> str:
        name = self.label(line.task, line.model)
        details = [f"{line.shots}-shot"] if getattr(line, "shots", 0) else []
        details += ["held-out half"] if self.is_held_out(pattern, line) else []
        return f"{name} ({', '.join(details)})" if details else name
