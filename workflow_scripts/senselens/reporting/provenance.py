"""Where the report's items, models and numbers came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from senselens.files import read_provenance
from senselens.reporting.exports import Table
from senselens.reporting.notes import PARTS
from senselens.reporting.results import Results
from senselens.reporting.wording import whole

MODEL_FACTS = ("source", "revision", "architecture", "parameters", "score", "path", "device", "dtype")


def selection(record: dict[str, Any]) -> str:
    settings = record["settings"]
    steps = (
        [f"a sample of up to {settings['sample']:,}, seed {settings['seed']}"] if settings["sample"] else []
    )
    steps += [f"at most the first {settings['limit']:,}"] if settings["limit"] else []
    return ", then ".join(steps) or "all"


def sources_table(results: Results) -> Table:
    records = {task: read_provenance(path) for task, path in results.evaluated.items()}
    rows = [[task, whole(x["items"]), selection(x), x["source"]] for task, x in records.items()]
    return Table("tasks", "", "", ["Task", "Items", "Selection", "Source"], rows, range(1, 2))


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in settings.items() if value not in (None, "", []))


def distinct(facts: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """Every value that each key takes, as results may come from several machines."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for key, value in facts:
        found[key][str(value)] = None
    return {key: " / ".join(values) for key, values in found.items()}


def model_rows(results: Results) -> Iterator[list[str]]:
    records = defaultdict(list)
    for found in results.origins:
        records[found.model].append(found.record.get("model", {}))
    for model, own in records.items():
        keys = (*MODEL_FACTS, "heads_off", "url")
        yield [model, settings_text(distinct((key, x[key]) for key in keys for x in own if x.get(key)))]


def data_rows(results: Results) -> Iterator[list[str]]:
    for path in results.items:
        record = read_provenance(path)
        hashes = [f"{file} has SHA-256 {digest}" for file, digest in record["source_sha256"].items()]
        yield [f"{path.parent.name}, {PARTS[path.stem]} items", "; ".join([record["source"], *hashes])]


def setting_rows(results: Results) -> Iterator[list[str]]:
    by_stage: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for found in results.origins:
        by_stage[found.stage] += found.record.get("settings", {}).items()
    for record in map(read_provenance, results.pairs):
        by_stage["pairs"] += [*record["settings"].items(), *record["tools"].items()]
    for stage, facts in by_stage.items():
        if text := settings_text(distinct(fact for fact in facts if fact[1] not in (None, []))):
            yield [stage, text]
    for model, record in results.trainings.items():
        sizes = {key: record[key] for key in ("training_items", "validation_items", "best_epoch")}
        yield [model, settings_text(record["settings"] | sizes)]


def provenance_tables(results: Results) -> list[Table]:
    records = [
        *(found.record for found in results.origins),
        *results.trainings.values(),
        *map(read_provenance, [*results.items, *results.pairs]),
    ]
    libraries = distinct(sorted(fact for record in records for fact in record["libraries"].items()))
    parts = {
        "Models": list(model_rows(results)),
        "Data": list(data_rows(results)),
        "Settings": list(setting_rows(results)),
        "Software": [["versions", settings_text(libraries)]] if libraries else [],
    }
    return [Table(title.lower(), title, "", [], rows) for title, rows in parts.items() if rows]
