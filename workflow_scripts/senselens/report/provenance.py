"""Where the report's items, models and numbers came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from senselens.files.paths import ITEMS
from senselens.grouping import group_by
from senselens.report.cells import Cell, whole
from senselens.report.notes import item_files
from senselens.report.results import Result, Results
from senselens.report.section import Section
from senselens.report.table import Table

MODEL_FACTS = ("source", "revision", "architecture", "parameters", "score", "path", "device", "dtype")
MODEL_SETTINGS = (
    "heads_off",
    "url",
    "base",
    "tokenizer",
    "chat",
    "system",
    "chat_options",
    "loader",
    "window",
)
BLEND = (
    "With “blend”, a choice's score is a learned weighted sum of four parts: its log-likelihood, its "
    "log-likelihood per character, its length, and the output of a linear head."
)


def selection(record: dict[str, Any]) -> str:
    """Return how a task's items were chosen, such as "a sample of up to 500, seed 0", or "all"."""
    settings = record["settings"]
    sample = settings["sample"]
    steps = [f"a sample of up to {sample:,}, seed {settings['seed']}"] if sample else []
    steps += [f"at most the first {settings['limit']:,}"] if settings["limit"] else []
    return ", then ".join(steps) or "all"


def sources_table(results: Results) -> Table:
    """Return the table of the tasks, with the number and the source of their items."""
    records = {task: items.record for task, items in results.evaluated.items()}
    rows: list[list[Cell]] = [
        [task, whole(record["items"]), selection(record), record["source"]]
        for task, record in records.items()
    ]
    return Table("tasks", "Tasks", "", ["Task", "Items", "Selection", "Source"], rows)


def settings_text(facts: Iterable[tuple[str, Any]]) -> str:
    """Return keys and values as one text, such as "device: cpu / cuda, dtype: float32".

    It gives every value that a key takes, because results may come from several machines.
    """
    values_by_key: dict[str, dict[str, None]] = defaultdict(dict)
    for key, value in facts:
        if value not in (None, "", []):
            values_by_key[key][str(value)] = None
    return ", ".join(f"{key}: {' / '.join(values)}" for key, values in values_by_key.items())


def model_rows(results: Results, measured: Iterable[Result]) -> Iterator[list[str]]:
    """Yield each model's label, and what its results record about it."""
    for model, model_results in group_by(measured, lambda result: result.model).items():
        records = [result.record.get("model", {}) for result in model_results]
        facts = (
            (key, record[key])
            for key in MODEL_FACTS + MODEL_SETTINGS
            for record in records
            if record.get(key)
        )
        yield [results.label("", model), settings_text(facts)]


def data_rows(results: Results) -> Iterator[list[str]]:
    """Yield the name of each items file, and its source with the hashes of the source's files."""
    for items, part in item_files(results):
        hashes = [f"{file} has SHA-256 {digest}" for file, digest in items.record["source_sha256"].items()]
        yield [f"{items.task}, {part} items", "; ".join([items.record["source"], *hashes])]


def setting_rows(sections: Mapping[str, Section]) -> Iterator[list[str]]:
    """Yield the settings that each stage's results record, and any further rows that the stage gives."""
    for stage, section in sections.items():
        recorded = [fact for result in section.measured for fact in result.record.get("settings", {}).items()]
        for name, facts in [(stage, recorded), *section.settings]:
            if text := settings_text(facts):
                yield [name, text]


def provenance_tables(results: Results, sections: Mapping[str, Section]) -> list[Table]:
    """Return the tables of models, data, settings and software, without those that would be empty."""
    measured = [result for section in sections.values() for result in section.measured]
    records = (result.record for result in [*measured, *results.find(ITEMS)])
    libraries = settings_text(sorted(fact for record in records for fact in record["libraries"].items()))
    parts = {
        "Models": list(model_rows(results, measured)),
        "Data": list(data_rows(results)),
        "Settings": list(setting_rows(sections)),
        "Software": [["versions", libraries]] if libraries else [],
    }
    return [
        Table(title.lower(), title, BLEND if ": blend" in str(rows) else "", ["Name", "Record"], rows)
        for title, rows in parts.items()
        if rows
    ]
