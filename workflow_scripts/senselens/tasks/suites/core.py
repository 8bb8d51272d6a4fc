"""CORE (Li et al. 2024), as nanochat computes it."""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from senselens.errors import NotApplicable, UserError
from senselens.files import read_jsonl
from senselens.items import BLANK, Item
from senselens.tasks.benchmarks.benchmark import wrong_size
from senselens.tasks.shots import ONE_SET, fixed_draw, require_enough
from senselens.tasks.sources import Row, convert, position
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec
from senselens.tasks.suites.bundle import downloaded_file, local_folder

ORDER_SEED, SHOTS_SEED = 1337, 1234


# Each task's name, then the fields of `Task`. A file without a name has that of its task.
TABLE = """
    hellaswag_zeroshot               language_understanding/hellaswag     choice   0 -        10042 0.25   165
    jeopardy                         world_knowledge/jeopardy_all         greedy  10 Answer:   2117 0.0     40
    bigbench_qa_wikidata             world_knowledge/                     greedy  10 -        20321 0.0     20
    arc_easy                         world_knowledge/                     choice  10 Answer:   2376 0.25    60
    arc_challenge                    world_knowledge/                     choice  10 Answer:   1172 0.25    70
    copa                             commonsense_reasoning/               choice   0 -          100 0.5     35
    commonsense_qa                   commonsense_reasoning/               choice  10 -         1221 0.2     45
    piqa                             commonsense_reasoning/               choice  10 Answer:   1838 0.5     65
    openbook_qa                      commonsense_reasoning/               choice   0 -          500 0.25    40
    lambada_openai                   language_understanding/              greedy   0 -         5153 0.0     80
    hellaswag                        language_understanding/              choice  10 -        10042 0.25   165
    winograd                         language_understanding/winograd_wsc  blank    0 -          273 0.5     50
    winogrande                       language_understanding/              blank    0 -         1267 0.5     55
    bigbench_dyck_languages          symbolic_problem_solving/            greedy  10 -         1000 0.0     45
    agi_eval_lsat_ar                 symbolic_problem_solving/            choice   3 -          230 0.2    210
    bigbench_cs_algorithms           symbolic_problem_solving/            greedy  10 -         1320 0.0     40
    bigbench_operators               symbolic_problem_solving/            greedy  10 -          210 0.0     35
    bigbench_repeat_copy_logic       symbolic_problem_solving/            greedy  10 -           32 0.0     50
    squad                            reading_comprehension/               greedy  10 -        10570 0.0    200
    coqa                             reading_comprehension/               greedy   0 -         7983 0.0    550
    boolq                            reading_comprehension/               choice  10 Answer:   3270 0.62   150
    bigbench_language_identification language_understanding/              choice  10 -        10000 0.091   90
"""


class Task(NamedTuple):
    """One of CORE's tasks, as a line of `TABLE` describes it."""

    file: str
    kind: str
    shots: int
    cue: str  # a line between the question and the answer
    items: int
    baseline: float  # the accuracy that counts as a score of 0
    tokens: int  # of an item, roughly

    @property
    def metric(self) -> str:
        return "acc" if self.kind == "greedy" else "acc_per_token"


def parse_table_line(line: str) -> tuple[str, Task]:
    name, place, kind, shots, cue, items, baseline, tokens = line.split()
    file = f"{place}{name}.jsonl" if place.endswith("/") else f"{place}.jsonl"
    return f"core-{name}", Task(
        file, kind, int(shots), cue.strip("-"), int(items), float(baseline), int(tokens)
    )


TASKS = dict(map(parse_table_line, TABLE.strip().splitlines()))
BY_FILE = {task.file: task for task in TASKS.values()}  # HellaSwag is asked twice, with other shots


def spec_of(name: str, data_dir: str | None) -> TaskSpec:
    settings = {"data_dir": data_dir, "file": TASKS[name].file}
    return TaskSpec(name, "core", settings, has_train=False, shots=(TASKS[name].shots,))


def to_item(task: Task, number: int, row: Row) -> Item:
    """Return the item of a row. Rows that differ in their context become a sentence with a blank."""
    cue = f"\n{task.cue}" if task.cue else ""
    if task.kind == "greedy":
        fields = {"context": row["context"].strip()}
        return Item(number, "{context}" + cue, fields, (row["continuation"],), 0, "greedy", suite="core")
    options = row["context_options" if task.kind == "blank" else "choices"]
    gold = position(row["gold"], [str(at) for at in range(len(options))])
    if task.kind == "choice":
        return Item(
            number, "{question}" + cue, {"question": row["query"]}, tuple(options), gold, suite="core"
        )
    start = options[0].partition(BLANK)[0]
    while start and not (start.endswith(" ") and all(option.startswith(start) for option in options)):
        start = start[:-1]  # down to the whole words that all choices start with
    fields = {"sentence": f"{start}{BLANK} {row['continuation']}"}
    fillers = tuple(option.removeprefix(start) for option in options)
    return Item(number, "{sentence}", fields, fillers, gold, "blank", space="", suite="core")


def size(spec: TaskSpec) -> Size:
    task = BY_FILE[spec.settings["file"]]
    return Size(task.items, task.items // 2, task.tokens)


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    folder = local_folder(spec.settings["data_dir"])
    return list(folder.glob(spec.settings["file"])) if folder else []


def read(spec: TaskSpec, split: SplitName) -> Split:
    """Return the items in nanochat's shuffled order, so that `limit` takes the items that nanochat takes."""
    task, folder = BY_FILE[spec.settings["file"]], local_folder(spec.settings["data_dir"])
    path = folder / task.file if folder else downloaded_file(task.file)
    if not path.exists():
        if not any(path.parents[1].glob("*/*.jsonl")):
            raise UserError(f"{folder} has none of CORE's files. Unpack the whole of eval_bundle.zip there.")
        raise NotApplicable(f"there is no file {path}")
    items = convert(read_jsonl(path), partial(to_item, task), str(path))
    random.Random(ORDER_SEED).shuffle(items)
    return Split(items, str(path), departures=wrong_size(len(items), task.items))


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each item other evaluation items as shots, from among those that `limit` keeps.

    Each item has its own seed. As in nanochat, a row that the data repeat can be its own shot.
    """
    pool = all_items[: draw.limit and max(draw.limit, draw.count + 1)]
    require_enough(draw.count, len(pool) - 1)
    shots, places = [item.as_shot() for item in pool], {item.row: at for at, item in enumerate(pool)}
    fixed = fixed_draw(range(len(pool)), draw.count + 1, draw.seed) if draw.shot_draw == "fixed" else None

    def shot_places(item_place: int) -> list[int]:
        if fixed:
            return [at for at in fixed if at != item_place][-draw.count :]
        others = random.Random(SHOTS_SEED + item_place).sample(range(len(pool) - 1), draw.count)
        return [at + (at >= item_place) for at in others]

    items = [replace(item, shots=tuple(shots[at] for at in shot_places(places[item.row]))) for item in wanted]
    return Split(items, "", departures=(ONE_SET,) if fixed else (), shot_draw=draw.shot_draw)
