"""Items from a task of lm-eval, which loads the data and writes the prompts itself."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from senselens.errors import UserError, cause_of
from senselens.files import user_path
from senselens.items import BLANK, Item, Shot, Writing
from senselens.tasks.documents import document_item, sizes_of
from senselens.tasks.lm_eval_files import may_run_code, named_files, texts_by_key
from senselens.tasks.shots import LM_EVAL_SEED, ONE_SET, fixed_draw, others, require_enough
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

Document = Mapping[str, Any]
MATCHING = "lm_eval:"  # before the name of the task that grades a written answer
LIMITS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")  # the first one counts
NOT_A_PROMPT = "its prompt is not a description, a question and the start of an answer"
YAML = (".yaml", ".yml")


class LmEvalTask(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = None
    lm_eval: str = Field(min_length=1)  # a task's or a group's name, or the path of its YAML file

    def spec(self) -> TaskSpec:
        if not find_spec("lm_eval"):
            raise UserError("A task of lm-eval needs that package: pip install 'lm-eval<0.5'")
        if self.lm_eval.endswith(YAML) and not user_path(self.lm_eval).is_file():
            raise UserError(f"There is no file {self.lm_eval}. Correct `lm_eval`.")
        return TaskSpec(self.name or Path(self.lm_eval).stem, "lm_eval", {"task": self.lm_eval})


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=2000, train_items=5000, tokens=100)  # a guess: planning does not load lm-eval


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    name = spec.settings["task"]
    return list(named_files(user_path(name))) if name.endswith(YAML) else []


@cache
def built_in_tasks() -> Any:
    from lm_eval.tasks import TaskManager

    return TaskManager()  # which takes seconds, as it reads thousands of files


def load_file(path: Path) -> Any:
    """A group's members are looked for in its folder, as with `--include_path`, and then in lm-eval."""
    from lm_eval.tasks import TaskManager

    if not (group := texts_by_key(path).get("group")):
        return TaskManager(include_defaults=False).load([str(path)])

    def load_group(include_defaults: bool) -> Any:
        manager = TaskManager(include_path=path.parent, include_defaults=include_defaults)
        if not path.samefile(other := manager.task_index[group[0]].yaml_path):
            raise ValueError(f"{other} has the name {group[0]} too. Rename one of them.")
        return manager.load(group)  # it cannot load a group by its path

    with suppress(Exception):
        return load_group(include_defaults=False)
    return load_group(include_defaults=True)


def load_tasks(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The task or the members of the group, and the groups, each by its name."""
    try:
        loaded = load_file(user_path(name)) if name.endswith(YAML) else built_in_tasks().load([name])
    except Exception as error:  # from lm-eval, the hub, or the task's own code
        raise UserError(f"lm-eval could not load the task {name}: {cause_of(error)}") from None
    tasks = loaded["tasks"]
    for part, task in tasks.items():
        config = task.config
        graders = [config.process_results, *(x.get("metric") for x in config.metric_list or ())]
        if config.unsafe_code or "code_eval" in graders or any(map(may_run_code, graders)):
            raise UserError(f"The lm-eval task {part} runs code that the model wrote. senselens never does.")
        has_choices = task.OUTPUT_TYPE in ("multiple_choice", "loglikelihood")
        if (config.process_results and has_choices) or config.doc_to_image or config.doc_to_audio:
            raise UserError(
                f"The lm-eval task {part} has its own way to judge answers, or is not text alone. "
                "Run it with `senselens lm-eval` instead."
            )
    if len(kinds := {task.OUTPUT_TYPE for task in tasks.values()}) > 1:
        raise UserError(f"The lm-eval group {name} mixes {' and '.join(sorted(kinds))}. List its members.")
    return tasks, loaded.get("groups", {})


def gold_of(task: Any, document: Any, choices: list[str]) -> int | None:
    gold = task.doc_to_text(document) if task.multiple_input else task.doc_to_target(document)
    (gold,) = gold if isinstance(gold, list) else [gold]
    place = choices.index(gold) if isinstance(gold, str) else int(gold)
    if place >= len(choices):
        raise ValueError(f"its answer {gold} is none of its choices")
    return place if place >= 0 else None


def prompt_of(
    task: Any, document: Document, examples: Sequence[Document] = ()
) -> tuple[Any, list[list[Any]]]:
    """The prompt that lm-eval builds with these shots, and the messages of each question in it.

    A message has the text for a chat. Its plain text ends with the delimiter that the task's file asks for.
    """
    turns, observed = [], copy(task)

    def recorded(**parts: Any) -> list[Any]:
        turns.append(task.build_qa_turn(**parts))
        return turns[-1]

    observed.build_qa_turn, observed.sampler = recorded, SimpleNamespace(sample=lambda **_: examples)
    return observed.fewshot_context(document, len(examples), gen_prefix=task.doc_to_prefix(document)), turns


def plain(messages: Sequence[Any]) -> str:
    return "".join(message.to_text() for message in messages)


def text_item(number: int, task: Any, document: Document, category: str) -> Item:
    """The task's own code says which bytes and words count."""
    text, figures = task.doc_to_target(document), task.process_results(document, [-1.0])
    size, words = sizes_of(text)
    size = figures.get("bits_per_byte", figures.get("byte_perplexity", (-1, size)))[1]
    return document_item(number, text, category, (size, figures.get("word_perplexity", (-1, words))[1]))


def accepted_answers(task: Any, document: Document) -> tuple[str, ...]:
    target = task.doc_to_target(document)
    if task.config.doc_to_choice and isinstance(target, int):
        target = task.doc_to_choice(document)[target]
    return tuple(map(str, target if isinstance(target, list) and target else [target]))


def writing_of(settings: Mapping[str, Any]) -> Writing:
    stops = settings.get("until") or []
    limit = next((int(settings[key]) for key in LIMITS if settings.get(key)), Writing().limit)
    return Writing(tuple(filter(None, [stops] if isinstance(stops, str) else stops)), limit)


def is_greedy(task: Any) -> bool:
    settings = task.config.generation_kwargs or {}
    others = settings.keys() - {"until", "do_sample", "temperature", "top_p", "top_k", *LIMITS}
    return not others and not settings.get("do_sample", settings.get("temperature"))


def to_item(number: int, task: Any, document: Document, category: str = "") -> Item:
    if task.OUTPUT_TYPE == "loglikelihood_rolling":
        return text_item(number, task, document, category)
    context, turns = prompt_of(task, document)
    requests = task.construct_requests(document, context, metadata=(task.task_name, number, 1))
    questions, (_, *prefix) = tuple(turn[0].content for turn in turns), turns[0]
    description = (context[0] if task.multiple_input else context).removesuffix(plain(turns[0]))
    more: dict[str, Any] = {"category": category, "description": description, "answer_prefix": plain(prefix)}
    if task.OUTPUT_TYPE == "generate_until":
        accepted, fields = accepted_answers(task, document), {"question": questions[0]}
        accepted = accepted if accepted[0] else ("\n", *accepted)  # so that there is something to score
        space = "" if accepted[0][:1].isspace() or context[-1:].isspace() else task.config.target_delimiter
        more |= {"space": task.config.target_delimiter if prefix else space, "accepted": accepted}
        item = Item(number, "{question}", fields, accepted[:1], 0, "written", **more)
        if description + item.choices[0].context != requests.args[0]:
            raise ValueError(NOT_A_PROMPT)
        return replace(item, writing=writing_of(requests.args[1]))
    if task.OUTPUT_TYPE == "loglikelihood":
        target, requests = requests.args[1], [requests]
        space = " " if target.startswith(" ") else ""
        fields, word = {"context": questions[0]}, target.removeprefix(space)
        item = Item(number, "{context}", fields, (word,), 0, "greedy", space=space, **more)
    elif task.multiple_input:  # the choices are contexts for one continuation, as in WinoGrande
        fields, gold = {"sentence": BLANK + requests[0].args[1]}, gold_of(task, document, list(questions))
        item = Item(number, "{sentence}", fields, questions, gold, "blank", space="", **more)
    else:
        choices, space = task.doc_to_choice(document), task.config.target_delimiter
        gold, options = gold_of(task, document, choices), tuple(map(str, choices))
        item = Item(number, "{question}", {"question": questions[0]}, options, gold, space=space, **more)
    if any(
        (description + x, y) != request.args for (x, y), request in zip(item.choices, requests, strict=False)
    ):
        raise ValueError(NOT_A_PROMPT)
    return item


def to_shot(number: int, task: Any, example: Document, document: Document) -> Shot:
    """`document` is any evaluation item. lm-eval writes a shot only before one."""
    (question, answer), *_ = prompt_of(task, document, [example])[1]
    space, separator = (x.to_text().removeprefix(x.content) for x in (question, answer))
    return Shot(number, question.content, space, answer.content, separator)


@contextmanager
def converting(name: str, row: int) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # from the task's templates or functions
        raise UserError(
            f"The lm-eval task {name}, row {row} (counting from 0), gives no question with one right "
            f"answer: {cause_of(error)}. Mend the task, or run it with `senselens lm-eval`."
        ) from None


def read(spec: TaskSpec, split: SplitName) -> Split:
    tasks, groups = load_tasks(spec.settings["task"])
    items: list[Item] = []
    for name, task in tasks.items():
        has_examples = task.has_training_docs() or task.fewshot_cfg.split or task.fewshot_cfg.samples
        documents = task.eval_docs if split == "eval" else task.fewshot_docs() if has_examples else []
        for row, document in enumerate(documents):
            with converting(name, row):
                item = to_item(len(items), task, document, name if len(tasks) > 1 else "")
            if split == "eval" and not item.document:
                item = replace(item, source_row=json.dumps(document, default=str))
            items.append(item)
    matching = MATCHING + spec.settings["task"]
    items = [replace(item, matching=matching) if item.writing else item for item in items]
    means = (mean for group in groups.values() for mean in group.aggregate_metric_list or ())
    departures = {
        "lm-eval counts each member equally, and this figure each item": not all(
            mean.weight_by_size for mean in means
        ),
        "decoding is greedy, and the task's file asks for another kind": not all(
            map(is_greedy, tasks.values())
        ),
    }
    own = sorted({task.config.num_fewshot for task in tasks.values()} - {None, 0})
    warnings: tuple[str, ...] = (
        f"Its file asks for {' or '.join(map(str, own))} shots. To get them, set `shots`.",
    )
    warnings = warnings if own and not spec.shots and split == "eval" else ()
    if len(items) > 1 and items[0].writing and len({item.options for item in items}) == 1:
        warnings += ("All its items have one target, so its bits per byte say nothing about the answers.",)
    return Split(
        items,
        f"lm-eval's task {spec.settings['task']}",
        warnings=warnings,
        departures=tuple(text for text, holds in departures.items() if holds),
    )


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
        """For each evaluation item, the rows that the task's own sampler takes."""
        task, count = self.task, len(self.documents)
        if is_fixed(task, draw):
            yield from repeat(fixed_draw(range(count), draw.count, draw.seed))
        task.set_fewshot_seed(LM_EVAL_SEED + draw.seed)
        leaves_out = task.fewshot_cfg.split == task.config.test_split and draw.count < count
        for document in task.eval_docs:
            drawn = task.sampler.sample(n=draw.count, eval_doc=document if leaves_out else None)
            yield [self.rows[repr(example)] for example in drawn]


def is_fixed(task: Any, draw: Draw) -> bool:
    """Any other sampler, such as `first_n`, is the choice of the task's author."""
    return draw.way == "fixed" and task.fewshot_cfg.sampler == "default"


def member_shots(task: Any, wanted: Mapping[int, Item], draw: Draw, lettered: bool) -> Iterator[Item]:
    """`wanted` has the items by their row in the member."""
    examples = Examples(task, lettered)
    pool, draws = range(len(examples.documents)), examples.draws(draw)
    require_enough(draw.count, len(pool))
    for row in range(max(wanted) + 1):
        with converting(task.task_name, row):
            drawn = next(draws)
            if item := wanted.get(row):
                rows = others(item, drawn, pool, draw.count, examples.item)
                yield replace(item, shots=tuple(map(examples.shot, rows)))


def add_shots(spec: TaskSpec, every: list[Item], wanted: list[Item], draw: Draw) -> Split:
    tasks, first_row = load_tasks(spec.settings["task"])[0].values(), 0
    items: list[Item] = []
    for task in tasks:
        rows = range(first_row, first_row := first_row + len(task.eval_docs))
        if own := {item.row - rows.start: item for item in wanted if item.row in rows}:
            items += member_shots(task, own, draw, spec.lettered)
    departures = {
        ONE_SET: any(is_fixed(task, draw) for task in tasks),
        "lm-eval gives this task no shots": any(task.config.num_fewshot == 0 for task in tasks),
    }
    is_chosen = any(task.fewshot_cfg.sampler == "first_n" for task in tasks)
    found = tuple(text for text, holds in departures.items() if holds)
    return Split(items, "", departures=found, shot_draw="fixed" if is_chosen else draw.way)
