"""Reads lm-eval's samples_{task}_{date}.jsonl, a line at a time, and checks them against its own figures."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from senselens.errors import UserError, shortened
from senselens.files import digest, read_jsonl
from senselens.items import Item
from senselens.results.logs import (
    ChoiceScore,
    LoggedItem,
    LoggedTask,
    is_same_figure,
    logged_question,
    mean_differs,
)
from senselens.results.readers.lm_eval_header import Figure, Header, read_header
from senselens.results.stored import ABSENT, StoredScores
from senselens.statistics.metrics import BITS, PERPLEXITIES, Direction

Line = dict[str, Any]
AsBuiltIn = Callable[[int, Any], Item | None]  # from a row and its document
DIRECTIONS: dict[bool | None, Direction] = {True: "higher", False: "lower", None: "unknown"}


def document_key(category: str, document: Any) -> str:
    """Return the key of a task's row. Two members of a group may ask one row in different ways."""
    return digest([category, json.dumps(document, sort_keys=True)])


def prompt_hash(texts: Sequence[str]) -> str:
    """Return a hash of an item's contexts, each with any continuation that is scored."""
    return digest(text.encode(errors="replace").decode() for text in texts)


def requests_in(line: Line) -> list[list[Any]]:
    """Return the arguments of each of a line's requests, such as a context and a continuation."""
    arguments = line["arguments"]
    return (
        [list(request.values()) for request in arguments.values()]
        if isinstance(arguments, dict)
        else arguments
    )


def gold_among(continuations: list[str], target: str) -> int | None:
    """Return the place of the right choice. The target is that place or the choice's text."""
    if target.isdecimal() and int(target) < len(continuations):
        return int(target)
    texts = [text.strip() for text in continuations]
    return texts.index(target.strip()) if texts.count(target.strip()) == 1 else None


def logged_item(line: Line, is_text: bool, row: int, category: str) -> LoggedItem:
    """Return a line's question and answer, without its values."""
    requests, target, key = requests_in(line), str(line["target"]), document_key(category, line["doc"])
    if is_text:
        text = requests[0][0]
        return LoggedItem(
            logged_question(row, digest([text]), text.lstrip()[:100], [""], 0, "text", category=category)
        )
    if not isinstance(requests[0][1], str):  # the model has written an answer
        answer = line["resps"][0]
        item = logged_question(row, key, str(requests[0][0]), [target], category=category)
        written = shortened(str(answer[0] if isinstance(answer, list) and answer else answer))
        return LoggedItem(item, answers=[written], prompt_hash=prompt_hash([str(requests[0][0])]))
    # For acc_mutual_info, each choice is also scored without a context.
    has_context, with_replies = bool(requests[0][0]), zip(requests, line["filtered_resps"], strict=False)
    scored = [(request, reply) for request, reply in with_replies if request[0] or not has_context]
    contexts, continuations = ([request[part] for request, _ in scored] for part in (0, 1))
    choices = [
        ChoiceScore(float(score), str(is_greedy) == "True", len(request[1].encode()))
        for request, (score, is_greedy) in scored
    ]
    gold = 0 if len(scored) == 1 else gold_among(continuations, target)
    if gold is not None and "acc" in line and len(scored) > 1:  # which shows whether that is the right choice
        is_chosen = gold == max(range(len(choices)), key=lambda at: choices[at].log_probability)
        gold = gold if is_chosen == bool(line["acc"]) else None
    if gold is None:
        item = logged_question(row, key, contexts[0], [target], category=category)
    else:
        options = [text.strip() for text in continuations]
        item = logged_question(
            row, key, contexts[0], options, gold, "choice" if scored[1:] else "greedy", category=category
        )
    whole_texts = [
        context + continuation for context, continuation in zip(contexts, continuations, strict=True)
    ]
    return LoggedItem(item, prompt_hash=prompt_hash(whole_texts), choices=choices)


def item_value(metric: str, value: Any) -> tuple[float, float | None] | None:
    """Return an item's value and its weight, or None if it means something only over the corpus, as in BLEU.

    A perplexity is given as its logarithm.
    """
    if isinstance(value, int | float):
        return -value if metric == "perplexity" else float(value), None
    if not isinstance(value, list) or not value:
        return None
    if all(isinstance(part, bool) for part in value):  # as for the instructions of IFEval
        return fmean(value), len(value)
    if metric in (BITS, *PERPLEXITIES) and len(value) == 2:  # a log-likelihood, and its bytes or words
        return -value[0] / (value[1] or 1) / (math.log(2) if metric == BITS else 1), value[1]
    return None


def add_value(item: LoggedItem, name: str, metric: str, logged_value: Any) -> None:
    if value_and_weight := item_value(metric, logged_value):
        value, weight = value_and_weight
        item.values[name] = [value]
        item.weights |= {} if weight is None else {name: weight}


def score_and_bytes(line: Line) -> list[float]:
    """Return a document's log-likelihood and its size."""
    return [float(line["filtered_resps"][0]), len(requests_in(line)[0][0].encode())]


def lines_of(path: Path) -> Iterator[Line]:
    try:
        yield from read_jsonl(path)
    except UserError as error:
        place = str(error).partition(": ")[0]
        raise UserError(
            f"{place}: the file is cut off or damaged. Copy it again, or run lm-eval again."
        ) from None


def read_member(
    header: Header, member: str, category: str, first_row: int, as_built_in: AsBuiltIn
) -> list[LoggedItem]:
    """Return one task's items in their order, with each value that a line has."""
    path, figures = header.samples_path(member), header.figures(member)
    filters = list(dict.fromkeys(figure.filter for figure in figures.values()))
    is_text = header.is_text(member)
    items, line_counts = dict[int, LoggedItem](), Counter[int]()
    try:
        for line in lines_of(path):
            if (number := line["doc_id"]) not in items:
                items[number] = logged_item(line, is_text, first_row + number, category)
                items[number].target_hash = digest([str(line["target"]).strip()])
                items[number].built_in_item = as_built_in(first_row + number, line["doc"])
            # An older lm-eval does not name a line's filter.
            its_filter = line.get("filter") or filters[line_counts[number] % len(filters)]
            line_counts[number] += 1
            for name, figure in figures.items():
                if figure.filter == its_filter:
                    add_value(items[number], name, figure.metric, line.get(figure.metric))
            if is_text and BITS not in figures:
                add_value(items[number], BITS, BITS, line.get("byte_perplexity") or score_and_bytes(line))
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path}, line {line_counts.total() + 1}, is not a sample as lm-eval 0.4 writes it ({error!r}). "
            "Copy the file again, or run lm-eval again."
        ) from None
    wanted = (header.item_count(member) or len(items) or 1) * len(filters)
    if line_counts.total() != wanted or len(items) * len(filters) != wanted:
        raise UserError(
            f"{path} has {line_counts.total():,} lines, and {header.path.name} states {wanted:,}. It was cut "
            "off or edited. Copy it again, or run lm-eval again."
        )
    return [items[number] for number in sorted(items)]


def mean_as_in_lm_eval(items: Sequence[LoggedItem], name: str, metric: str) -> float:
    """Return the items' weighted mean in one metric, or NaN if none of them has a value."""
    with_value = [item for item in items if not math.isnan(item.values.get(name, [math.nan])[0])]
    with suppress(ValueError, OverflowError):  # no item has a value
        mean = fmean(
            [item.values[name][0] for item in with_value], [item.weights.get(name, 1) for item in with_value]
        )
        return math.exp(mean) if metric in PERPLEXITIES else mean
    return math.nan


def is_mean_over_items(
    header: Header, member: str, items: Sequence[LoggedItem], name: str, figure: Figure
) -> bool:
    """Return whether the items give a figure. Refuse the log if its task says that they should."""
    ours = mean_as_in_lm_eval(items, name, figure.metric)
    if is_same_figure(ours, figure.value):
        return True
    aggregations = {
        metric.get("metric"): metric.get("aggregation")
        for metric in header.config(member).get("metric_list") or ()
    }
    # A metric that the task defines as a function is not listed under its name.
    aggregation = aggregations.get(figure.metric, "unknown" if aggregations else None) or "mean"
    if aggregation in ("mean", "nanmean", "perplexity", "weighted_perplexity", BITS) and not math.isnan(ours):
        raise mean_differs(header.samples_path(member), name, ours, figure.value)
    return is_same_figure(100 * ours, figure.value)  # it is in percent


def use_stated_group_figures(logged: LoggedTask, figures: Mapping[str, Figure]) -> None:
    """Take a group's figure as it is stated where the items would give another, as for a perplexity."""
    for name, figure in figures.items():
        is_weighted = any(name in item.weights for item in logged.items)
        if name in logged.directions and (is_weighted or figure.metric in PERPLEXITIES):
            del logged.directions[name]
            logged.totals[name] = figure.value


def read_task(scores: StoredScores, as_built_in: AsBuiltIn) -> LoggedTask:
    """Return a task, or a group with its members as categories."""
    header, task = read_header(Path(scores.path)), scores.logged_task
    assert header
    members, logged = header.members(task), LoggedTask([], {}, conditions=header.conditions(task))
    for member in members:
        first_row = logged.items[-1].item.row + 1 if logged.items else 0
        items = read_member(header, member, "" if member == task else member, first_row, as_built_in)
        for name, figure in header.figures(member).items():
            if is_mean_over_items(header, member, items, name, figure):
                higher_is_better = header.entry(member, "higher_is_better") or {}
                logged.directions[name] = DIRECTIONS[higher_is_better.get(figure.metric)]
            else:
                logged.totals[name if member == task else f"{name} of {member}"] = figure.value
                for item in items:
                    item.values.pop(name, None)
        logged.items += items
    logged.directions |= {BITS: "lower"} if scores.is_text else {}
    whole = sum(header.item_count(member, "original") or 0 for member in members)
    if len(logged.items) < whole:
        logged.departures.append(f"only {len(logged.items):,} of the {whole:,} items were scored")
    logged.conditions |= {"weighting of its members": scores.weighting} if scores.weighting else {}
    use_stated_group_figures(logged, header.figures(task) if members != [task] else {})
    sampler = (header.config(members[0]).get("fewshot_config") or {}).get("sampler")
    if scores.shots:
        logged.shot_draw = "fixed" if sampler == "first_n" else "per-item"
    settings = header.content.get("config", {})
    logged.model = {
        "source": header.model_name,
        "parameters": max(0, settings.get("model_num_parameters") or 0) or None,
        "dtype": str(settings.get("model_dtype") or "").removeprefix("torch.") or None,
        "window": header.content.get("max_length"),
        "chat": logged.conditions["chat template"] != ABSENT,
        "path": f"lm-eval {header.content.get('lm_eval_version', '')}".strip(),
    }
    return logged
