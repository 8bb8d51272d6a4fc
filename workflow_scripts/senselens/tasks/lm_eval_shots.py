"""The shots of a task of lm-eval, as its own sampler draws them and its own code writes them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import repeat
from typing import Any

from senselens.items import Item, Shot
from senselens.tasks.lm_eval_loading import tasks_with_data
from senselens.tasks.lm_eval_tasks import Document, converting, prompt_of, to_item
from senselens.tasks.shots import LM_EVAL_SEED, ONE_SET, fixed_draw, other_examples, require_enough
from senselens.tasks.spec import Draw, Split, TaskSpec


def to_shot(number: int, task: Any, example: Document, document: Document) -> Shot:
    """Return an example as lm-eval writes it.

    It does so only before a `document`, which may be any item's.
    """
    (question, answer), *_ = prompt_of(task, document, [example])[1]
    space, separator = (message.to_text().removeprefix(message.content) for message in (question, answer))
    return Shot(number, question.content, space, answer.content, separator)


class Examples:
    """The rows that one task, or one member of a group, takes its shots from. Each is converted once."""

    def __init__(self, task: Any, lettered: bool) -> None:
        self.task, self.document, self.lettered = task, task.eval_docs[0], lettered
        self.documents: list[Document] = list(task.sampler.df) if hasattr(task, "sampler") else []
        self.rows = {repr(document): row for row, document in enumerate(self.documents)}
        self.item, self.shot = cache(self.as_item), cache(self.as_shot)

    def as_item(self, row: int) -> Item:
        with suppress(Exception):  # a shot with a template of its own may lack the fields of a question
            return replace(to_item(row, self.task, self.documents[row]), lettered=self.lettered)
        return Item(row, "", {}, (), None)

    def as_shot(self, row: int) -> Shot:
        if self.lettered:
            return self.item(row).as_shot()
        return to_shot(row, self.task, self.documents[row], self.document)

    def draws(self, draw: Draw) -> Iterator[list[int]]:
        """Yield for each evaluation item the rows that the task's own sampler takes."""
        task, count = self.task, len(self.documents)
        if is_fixed(task, draw):
            yield from repeat(fixed_draw(range(count), draw.count, draw.seed))
        task.set_fewshot_seed(LM_EVAL_SEED + draw.seed)
        leaves_out = task.fewshot_cfg.split == task.config.test_split and draw.count < count
        for document in task.eval_docs:
            drawn = task.sampler.sample(n=draw.count, eval_doc=document if leaves_out else None)
            yield [self.rows[repr(example)] for example in drawn]


def is_fixed(task: Any, draw: Draw) -> bool:
    """Return whether one seeded set of shots replaces the task's sampler.

    Only the default sampler is replaced. Any other, such as `first_n`, is the choice of the task's author.
    """
    return draw.shot_draw == "fixed" and task.fewshot_cfg.sampler == "default"


def member_shots(task: Any, wanted: Mapping[int, Item], draw: Draw, lettered: bool) -> Iterator[Item]:
    """Yield the wanted items of one member with their shots. `wanted` has them by their row in the member."""
    examples = Examples(task, lettered)
    pool, draws = range(len(examples.documents)), examples.draws(draw)
    require_enough(draw.count, len(pool))
    for row in range(max(wanted) + 1):
        with converting(task.task_name, row):
            drawn = next(draws)
            if item := wanted.get(row):
                rows = other_examples(item, drawn, pool, draw.count, examples.item)
                yield replace(item, shots=tuple(map(examples.shot, rows)))


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each wanted item the shots that lm-eval's sampler draws for it."""
    items: list[Item] = []
    with tasks_with_data(spec.settings["task"]) as (members, _):
        tasks, first_row = members.values(), 0
        for task in tasks:
            rows = range(first_row, first_row + len(task.eval_docs))
            first_row = rows.stop
            if member_items := {item.row - rows.start: item for item in wanted if item.row in rows}:
                items += member_shots(task, member_items, draw, spec.lettered)
    departures = {
        ONE_SET: any(is_fixed(task, draw) for task in tasks),
        "lm-eval gives this task no shots": any(task.config.num_fewshot == 0 for task in tasks),
    }
    is_chosen = any(task.fewshot_cfg.sampler == "first_n" for task in tasks)
    reasons = tuple(text for text, holds in departures.items() if holds)
    return Split(items, "", departures=reasons, shot_draw="fixed" if is_chosen else draw.shot_draw)
