"""MMLU: exam questions in 57 subjects. Each subject has five examples of its own for shots."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path

from senselens.errors import UserError
from senselens.items import Item
from senselens.tasks.shots import require_enough, with_examples
from senselens.tasks.sources import Row, convert, hub_rows, position
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

SUBJECT_NAMES = """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_biology
    college_chemistry college_computer_science college_mathematics college_medicine college_physics
    computer_security conceptual_physics econometrics electrical_engineering elementary_mathematics
    formal_logic global_facts high_school_biology high_school_chemistry high_school_computer_science
    high_school_european_history high_school_geography high_school_government_and_politics
    high_school_macroeconomics high_school_mathematics high_school_microeconomics high_school_physics
    high_school_psychology high_school_statistics high_school_us_history high_school_world_history
    human_aging human_sexuality international_law jurisprudence logical_fallacies machine_learning
    management marketing medical_genetics miscellaneous moral_disputes moral_scenarios nutrition
    philosophy prehistory professional_accounting professional_law professional_medicine
    professional_psychology public_relations security_studies sociology us_foreign_policy virology
    world_religions
"""
SUBJECTS = SUBJECT_NAMES.split()
SPLITS = {"train": "dev", "eval": "test"}


def to_item(lettered: bool, number: int, row: Row) -> Item:
    subject, label = row["subject"], row["answer"]
    kind = "multiple choice questions" if lettered else "questions"
    return Item(
        number,
        "{question}\nAnswer:" if lettered else "Question: {question}\nAnswer:",
        {"question": row["question"].strip()},
        tuple(row["choices"]),
        position(label, "0123" if type(label) is int else "ABCD"),
        category=subject,
        lettered=lettered,
        description=f"The following are {kind} (with answers) about {subject.replace('_', ' ')}.\n\n",
    )


def file_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as lines:
        grid = [cells for cells in csv.reader(lines) if cells]
    subject = path.stem.rpartition("_")[0]
    return [
        {"subject": subject, "question": cells[0], "choices": cells[1:-1], "answer": cells[-1]}
        for cells in grid
    ]


def size(spec: TaskSpec) -> Size:
    return Size(250, 5, 110) if spec.settings["subject"] else Size(14042, 285, 110)


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    if not spec.settings["data_dir"]:
        return []
    pattern = f"mmlu/{SPLITS[split]}/{spec.settings['subject'] or '*'}_{SPLITS[split]}.csv"
    if not (paths := sorted(Path(spec.settings["data_dir"]).glob(pattern))):
        raise UserError(f"Task {spec.name} needs {pattern} in {spec.settings['data_dir']}. Correct data_dir.")
    return paths


def read(spec: TaskSpec, split: SplitName, to_item: Callable[[bool, int, Row], Item] = to_item) -> Split:
    subject = spec.settings["subject"]
    if paths := files(spec, split):
        rows = [row for path in paths for row in file_rows(path)]
        source = str(paths[0] if subject else paths[0].parent)
    else:
        mend = "To work without the hub, set data_dir (or --data-dir) to a folder that holds mmlu/."
        rows, source = hub_rows(
            "cais/mmlu", subject or "all", SPLITS[split], mend, spec.settings.get("revision")
        )
    items = convert(rows, partial(to_item, spec.lettered), source)
    subject_count = len({item.category for item in items})
    is_partial = not subject and subject_count < len(SUBJECTS) and split == "eval"
    if not is_partial:
        return Split(items, source)
    count = f"only {subject_count} of the {len(SUBJECTS)} subjects"
    warning = f"{source} has {count}, so this is not the published MMLU."
    return Split(items, source, warnings=(warning,), departures=(f"it has {count}",))


def by_subject(examples: Split, items: list[Item], count: int) -> dict[str, list[Item]]:
    """Return the examples of each subject that the items have. Each must have at least `count`."""
    subjects: dict[str, list[Item]] = {item.category: [] for item in items}
    for example in examples.items:
        subjects.get(example.category, []).append(example)
    require_enough(count, min(map(len, subjects.values())))
    return subjects


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each item the first examples of its subject, as their publisher chose them."""
    pools = by_subject(read(spec, "train"), wanted, draw.count)
    items = [with_examples(item, pools[item.category], pools[item.category], draw.count) for item in wanted]
    return Split(items, "", shot_draw="fixed")
