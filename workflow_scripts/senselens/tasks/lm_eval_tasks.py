"""Items from a task of lm-eval, which loads the data and writes the prompts itself."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from senselens.errors import UserError
from senselens.files import digest, sha256, user_path
from senselens.items import BLANK, GenerationSettings, Item, Marking
from senselens.tasks.documents import document_item, sizes_of
from senselens.tasks.lm_eval_files import named_files
from senselens.tasks.lm_eval_loading import YAML, accepted_answers, fault_of, tasks_with_data
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

Document = Mapping[str, Any]
MATCHING = "lm_eval:"  # before the name of the task that grades a written answer
LIMITS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")  # the first one counts
NOT_A_PROMPT = "its prompt is not a description, a question and the start of an answer"
# For each kind of task, the metrics that senselens computes itself. `acc_mutual_info` is its `acc_pmi`.
BUILT_IN_METRICS = {
    "multiple_choice": ("acc", "acc_norm", "acc_mutual_info"),
    "loglikelihood": ("acc", "perplexity"),
    "loglikelihood_rolling": ("bits_per_byte", "word_perplexity", "byte_perplexity"),
}


class LmEvalTask(BaseModel):
    """The config entry for a task of lm-eval."""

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


def gold_of(task: Any, document: Any, choices: list[str]) -> int | None:
    """Return the place of the right choice, or None if the row hides it."""
    gold = task.doc_to_text(document) if task.multiple_input else task.doc_to_target(document)
    if isinstance(gold, list):
        if len(gold) != 1:
            raise ValueError(f"it has {len(gold)} right choices")
        gold = gold[0]
    is_a_choice = gold in choices if isinstance(gold, str) else int(gold) < len(choices)
    if not is_a_choice:
        raise ValueError(f"its answer {gold!r} is none of its choices")
    place = choices.index(gold) if isinstance(gold, str) else int(gold)
    return place if place >= 0 else None


def prompt_of(
    task: Any, document: Document, examples: Sequence[Document] = ()
) -> tuple[Any, list[list[Any]]]:
    """Return the prompt that lm-eval builds with these shots, and the messages of each question in it.

    A message has the text for a chat. Its plain text ends with the delimiter that the task's file asks for.
    """
    turns, observed = [], copy(task)

    def recorded(**parts: Any) -> list[Any]:
        turns.append(task.build_qa_turn(**parts))
        return turns[-1]

    observed.build_qa_turn, observed.sampler = recorded, SimpleNamespace(sample=lambda **_: examples)
    return observed.fewshot_context(document, len(examples), gen_prefix=task.doc_to_prefix(document)), turns


def plain_text(messages: Sequence[Any]) -> str:
    return "".join(message.to_text() for message in messages)


def text_item(number: int, task: Any, document: Document, category: str) -> Item:
    """Return the item of a document. The task's own code says which bytes and words count."""
    text, figures = task.doc_to_target(document), task.process_results(document, [-1.0])
    size, words = sizes_of(text)
    size = figures.get("bits_per_byte", figures.get("byte_perplexity", (-1, size)))[1]
    return document_item(number, text, category, (size, figures.get("word_perplexity", (-1, words))[1]))


def writing_of(settings: Mapping[str, Any]) -> GenerationSettings:
    """Return the stop strings and the length limit in a task's `generation_kwargs`."""
    stops = settings.get("until") or []
    limit = next((int(settings[key]) for key in LIMITS if settings.get(key)), GenerationSettings().limit)
    return GenerationSettings(tuple(filter(None, [stops] if isinstance(stops, str) else stops)), limit)


def is_greedy(task: Any) -> bool:
    """Return whether the task's file asks for plain greedy decoding."""
    settings = task.config.generation_kwargs or {}
    other_keys = settings.keys() - {"until", "do_sample", "temperature", "top_p", "top_k", *LIMITS}
    return not other_keys and not settings.get("do_sample", settings.get("temperature"))


def to_item(number: int, task: Any, document: Document, category: str = "") -> Item:
    """Return the item of a row.

    Raise a ValueError unless it makes exactly the requests that lm-eval makes.
    """
    if task.OUTPUT_TYPE == "loglikelihood_rolling":
        return text_item(number, task, document, category)
    context, turns = prompt_of(task, document)
    requests = task.construct_requests(document, context, metadata=(task.task_name, number, 1))
    requests = requests if isinstance(requests, list | tuple) else [requests]
    if len(requests) > 1 and task.OUTPUT_TYPE != "multiple_choice":
        raise ValueError(f"it makes {len(requests)} requests to the model")
    if not turns:
        raise ValueError(NOT_A_PROMPT)
    questions, (_, *prefix) = tuple(turn[0].content for turn in turns), turns[0]
    description = (context[0] if task.multiple_input else context).removesuffix(plain_text(turns[0]))
    shared_fields: dict[str, Any] = {
        "category": category,
        "description": description,
        "answer_prefix": plain_text(prefix),
    }
    if task.OUTPUT_TYPE == "generate_until":
        accepted, fields = accepted_answers(task, document), {"question": questions[0]}
        space = "" if accepted[0][:1].isspace() or context[-1:].isspace() else task.config.target_delimiter
        shared_fields |= {"space": task.config.target_delimiter if prefix else space, "accepted": accepted}
        item = Item(number, "{question}", fields, accepted[:1], 0, "written", **shared_fields)
        if description + item.choices[0].context != requests[0].args[0]:
            raise ValueError(NOT_A_PROMPT)
        return replace(item, writing=writing_of(requests[0].args[1]))
    if task.OUTPUT_TYPE == "loglikelihood":
        target = requests[0].args[1]
        space = " " if target.startswith(" ") else ""
        fields, word = {"context": questions[0]}, target.removeprefix(space)
        item = Item(number, "{context}", fields, (word,), 0, "greedy", space=space, **shared_fields)
    elif task.multiple_input:  # the choices are contexts for one continuation, as in WinoGrande
        fields, gold = {"sentence": BLANK + requests[0].args[1]}, gold_of(task, document, list(questions))
        item = Item(number, "{sentence}", fields, questions, gold, "blank", space="", **shared_fields)
    else:
        choices, space = task.doc_to_choice(document), task.config.target_delimiter
        gold, options = gold_of(task, document, choices), tuple(map(str, choices))
        item = Item(
            number, "{question}", {"question": questions[0]}, options, gold, space=space, **shared_fields
        )
    our_requests = ((description + choice.context, choice.continuation) for choice in item.choices)
    if any(ours != request.args for ours, request in zip(our_requests, requests, strict=False)):
        raise ValueError(NOT_A_PROMPT)
    return item


@contextmanager
def converting(name: str, row: int) -> Iterator[None]:
    """Turn an error from a task's templates or functions into a message that names the row."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # from the task's templates or functions
        raise UserError(
            f"The lm-eval task {name}, row {row} (counting from 0), gives no question with one right "
            f"answer: {fault_of(error)}. Mend the task, or run it with `senselens lm-eval`."
        ) from None


def other_metrics(task: Any) -> tuple[str, ...]:
    """Return the task's metrics that senselens does not compute itself. For written answers, that is all."""
    built_in = BUILT_IN_METRICS.get(task.OUTPUT_TYPE, ())
    return tuple(metric for metric in task.aggregation() if metric not in built_in)


def marking_of(spec: TaskSpec, member: str, task: Any, files_version: str) -> Marking | None:
    """Return how lm-eval marks the answers on one member, or None if it has nothing to add."""
    marking = Marking(spec.settings["task"], member, files_version, task.multiple_target, task.multiple_input)
    if task.OUTPUT_TYPE == "generate_until":
        return marking
    metrics = other_metrics(task) if task.OUTPUT_TYPE == "multiple_choice" else ()
    return marking._replace(metrics=metrics) if metrics else None


def items_of(spec: TaskSpec, members: Mapping[str, Any], split: SplitName) -> list[Item]:
    """Return the items of all members. A question keeps its row, to be marked and audited by."""
    files_version = digest([version("lm_eval"), *map(sha256, files(spec, split))])
    items: list[Item] = []
    for member, task in members.items():
        has_examples = task.has_training_docs() or task.fewshot_cfg.split or task.fewshot_cfg.samples
        documents = task.eval_docs if split == "eval" else task.fewshot_docs() if has_examples else []
        marking = marking_of(spec, member, task, files_version)
        for row, document in enumerate(documents):
            with converting(member, row):
                item = to_item(len(items), task, document, member if len(members) > 1 else "")
            if not item.document:
                item = replace(item, source_row=json.dumps(document, default=str))
            if split == "eval" and item.gold is not None:
                item = replace(item, marking=marking)
            items.append(replace(item, matching=MATCHING + spec.settings["task"]) if item.writing else item)
    return items


def metric_warnings(task: Any) -> Iterator[str]:
    """Yield a sentence for each metric of the task that a user would not find where she expects it."""
    metrics = list(task.aggregation())
    if task.OUTPUT_TYPE == "multiple_choice":
        if "acc" not in metrics:
            yield (
                f"lm-eval reports {' and '.join(metrics)} for it, and not acc, which is the usual headline "
                "here. tables/accuracy.csv has every metric."
            )
        if "acc_mutual_info" in metrics:
            yield "lm-eval's acc_mutual_info is called acc_pmi here. It comes with `choices_alone`."
    elif task.OUTPUT_TYPE != "generate_until" and (missing := other_metrics(task)):
        yield f"senselens cannot give its {' and '.join(missing)}. For that, use `senselens lm-eval`."


def read(spec: TaskSpec, split: SplitName) -> Split:
    with tasks_with_data(spec.settings["task"]) as (members, groups):
        items, tasks = items_of(spec, members, split), members.values()
    means = (mean for group in groups.values() for mean in group.aggregate_metric_list or ())
    departures = {
        "lm-eval weights the group's tasks equally, and this figure weights its items equally": not all(
            mean.weight_by_size for mean in means
        ),
        "decoding is greedy, and the task's file asks for another kind": not all(map(is_greedy, tasks)),
        "lm-eval reports another metric, and no accuracy": any(
            task.OUTPUT_TYPE == "multiple_choice" and len(other_metrics(task)) == len(task.aggregation())
            for task in tasks
        ),
    }
    warnings = [warning for task in tasks for warning in metric_warnings(task)]
    if len(items) > 1 and items[0].writing and len({item.options for item in items}) == 1:
        warnings.append("All its items have one target, so its bits per byte say nothing about the answers.")
    return Split(
        items,
        f"lm-eval's task {spec.settings['task']}",
        warnings=tuple(dict.fromkeys(warnings)) if split == "eval" else (),
        departures=tuple(text for text, holds in departures.items() if holds),
        usual_shots=tuple(sorted({task.config.num_fewshot for task in tasks} - {None, 0})),
    )
