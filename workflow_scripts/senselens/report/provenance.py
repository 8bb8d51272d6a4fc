"""Where the report's items, models and numbers came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from senselens.files.paths import ITEMS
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
    "With “blend”, a choice's score is a learned weighted sum of its log-likelihood, that per character and "
    "its length, plus a linear head."
)


def selection(record: dict[str, Any]) -> str:
    settings = record["settings"]
    sample = settings["sample"]
    steps = [f"a sample of up to {sample:,}, seed {settings['seed']}"] if sample else []
    steps += [f"at most the first {settings['limit']:,}"] if settings["limit"] else []
    return ", then ".join(steps) or "all"


def sources_table(results: Results) -> Table:
    records = {task: items.record for task, items in results.evaluated.items()}
    rows: list[list[Cell]] = [
        [task, whole(x["items"]), selection(x), x["source"]] for task, x in records.items()
    ]
    return Table("tasks", "Tasks", "", ["Task", "Items", "Selection", "Source"], rows)


def settings_text(facts: Iterable[tuple[str, Any]]) -> str:
    """It gives every value that a key takes, because results may come from several machines."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for key, value in facts:
        if value not in (None, "", []):
            found[key][str(value)] = None
    return ", ".join(f"{key}: {' / '.join(values)}" for key, values in found.items())


def model_rows(results: Results, measured: Iterable[Result]) -> Iterator[list[str]]:
    records = defaultdict(list)
    for found in measured:
        records[found.model].append(found.record.get("model", {}))
    for model, own in records.items():
        facts = ((key, x[key]) for key in MODEL_FACTS + MODEL_SETTINGS for x in own if x.get(key))
        yield [results.label("", model), settings_text(facts)]


def data_rows(results: Results) -> Iterator[list[str]]:
    for items, part in item_files(results):
        hashes = [f"{file} has SHA-256 {digest}" for file, digest in items.record["source_sha256"].items()]
        yield [f"{items.task}, {part} items", "; ".join([items.record["source"], *hashes])]


def setting_rows(sections: Mapping[str, Section]) -> Iterator[list[str]]:
    for stage, section in sections.items():
        own = [fact for result in section.measured for fact in result.record.get("settings", {}).items()]
        for name, facts in [(stage, own), *section.settings]:
            if text := settings_text(facts):
                yield [name, text]


def provenance_tables(results: Results, sections: Mapping[str, Section]) -> list[Table]:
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
