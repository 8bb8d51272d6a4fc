"""The paper's Tables 2 and 5, for those of its models and benchmarks that the study has too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files.paths import SCORES
from senselens.models.catalogue import CATALOGUE
from senselens.report.cells import Cell, Number
from senselens.report.results import Results
from senselens.report.section import Appendix, render_html
from senselens.report.table import Table
from senselens.results.subjects import Subject
from senselens.verdicts.study import Verdicts

from .shown import last_on_each_task

PUBLISHED = Path(__file__).with_name("published.csv")
AS_PUBLISHED = {"openbookqa-fact": "openbookqa"}
MEASURED = "measured"
READING = (
    "Accuracy in percent. Rows marked quoted are copied from Tables 2 and 5 of GPT-Neo for commonsense "
    "reasoning ({source}), and were not measured here. They have no intervals, and their prompts, metrics "
    "and splits may differ from the measured ones."
)
CAUTIONS = [  # each with the published tasks that it concerns
    (
        {"piqa", "hellaswag", "winogrande"},
        "For PIQA, HellaSwag and WinoGrande, Table 5 gives GPT-Neo 2.7B the zero-shot figures that "
        "EleutherAI published, which are not those of Table 2.",
    ),
    ({"openbookqa"}, "In Table 5, GPT-Neo 2.7B has the same figure for OpenBookQA as for WinoGrande."),
    ({"openbookqa"}, "The paper shows each OpenBookQA question with its fact, as openbookqa-fact does."),
    ({"boolq", "storycloze"}, "Table 2 puts GPT-Neo 125M under chance on BoolQ and on StoryCloze."),
    ({"boolq"}, "Always answering yes gets 62.17% on BoolQ, which is more than any quoted GPT-Neo figure."),
    ({"storycloze"}, "The paper's StoryCloze figures are for the 2016 test split; see this task's source."),
]


def catalogue_name(line: Any) -> str:
    """Return the catalogue's name for a model in the paper's tables."""
    name = f"{line.family}-{line.size}".lower().replace("fairseq", "fairseq-dense")
    return {"bert-110m": "bert-base-uncased", "bert-340m": "bert-large-uncased"}.get(name, name)


def in_catalogue(results: Results) -> dict[str, str]:
    """Return each model's name in the catalogue, by its hub id or else its own name."""
    by_id = {known.id.lower(): name for name, known in CATALOGUE.items()}
    return {
        result.model: by_id.get(result.record["model"].get("source", "").lower(), result.model)
        for result in results.find(SCORES)
    }


def published_appendix(results: Results, verdicts: Verdicts) -> Iterator[Appendix]:
    published = pd.read_csv(PUBLISHED, dtype=str, keep_default_na=False)
    published["model"] = list(map(catalogue_name, published.itertuples()))
    catalogue_names = in_catalogue(results)

    def name_in_paper(subject: Subject) -> str:
        """Return the catalogue's name for a model, or for the base of a fine-tune."""
        name = subject.fine_tune.base if subject.fine_tune else subject.name
        return catalogue_names.get(name, name)

    lines = [estimates for headline, estimates in last_on_each_task(verdicts) if not headline.is_in_units]
    lines = [line for line in lines if name_in_paper(line.subject) in set(published["model"])]
    published = published[published["model"].isin({name_in_paper(line.subject) for line in lines})]
    names = {
        estimates.task: AS_PUBLISHED.get(estimates.task, estimates.task)
        for estimates in lines
        if results.manifest.tasks[estimates.task].is_benchmark
    }
    tasks = {task: name for task, name in names.items() if name in set(published["task"])}
    if not tasks:
        return
    with_head = {result.model for result in results.find(SCORES) if result.uses_head}
    cells: dict[tuple[str, str, str], dict[str, Cell]] = {}
    for measured in (line for line in lines if line.task in tasks):
        subject, accuracy = measured.subject, measured.metrics["acc"]
        setting = "fine-tuned" if subject.fine_tune or subject.name in with_head else f"{measured.shots}-shot"
        row = cells.setdefault((MEASURED, subject.label(measured.task), setting), {})
        row[measured.task] = Number(accuracy.value, note=f" (n={accuracy.n:,})")
    for line in published.itertuples():
        key = (f"quoted, Table {line.table}", f"{line.family} {line.size}".strip(), line.setting)
        for task in (task for task, name in tasks.items() if name == line.task):
            cells.setdefault(key, {})[task] = Number(
                float(line.accuracy), digits=len(line.accuracy.partition(".")[2]), scale=1
            )
    cautions = [text for concerned, text in CAUTIONS if not concerned.isdisjoint(tasks.values())]
    table = Table(
        "published",
        "Measured and quoted accuracy",
        " ".join([READING.format(source=published["source"].iloc[0]), *cautions]),
        ["Origin", "Model", "Setting", *tasks],
        [[*key, *(row.get(task, "") for task in tasks)] for key, row in cells.items()],
        column_tasks=list(tasks),
    )
    yield Appendix("published", "Beside the paper", render_html(__file__, table=table), [table])
