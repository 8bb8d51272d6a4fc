"""GSM8K, TriviaQA and NQ-open, whose answers the model writes. Prompts and stop strings are lm-eval's."""

from collections.abc import Sequence
from dataclasses import replace

from senselens.items import GenerationSettings, Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row
from senselens.tasks.spec import Size

SHORT_ANSWER = GenerationSettings(("\n", ".", ","))


def written_item(number: int, row: Row, template: str, answers: Sequence[str], matching: str) -> Item:
    if not isinstance(answers, list) or not all(isinstance(answer, str) for answer in answers):
        raise ValueError("its answers are not a list of texts")
    item = Item(number, template, {"question": row["question"]}, (answers[0],), 0, "written")
    return replace(item, writing=SHORT_ANSWER, accepted=tuple(answers), matching=matching)


def gsm8k_item(number: int, row: Row) -> Item:
    """Return a row's item. Its right answer is the whole worked solution, whose last line has the number."""
    if "#### " not in row["answer"]:
        raise ValueError("its answer has no line with ####")
    item = written_item(number, row, "Question: {question}\nAnswer:", [row["answer"]], "gsm8k")
    writing = GenerationSettings(("Question:", "</s>", "<|im_end|>"))
    return replace(item, writing=writing, accepted=(row["answer"].rpartition("#### ")[2],))


def triviaqa_item(number: int, row: Row) -> Item:
    return written_item(number, row, "Question: {question}?\nAnswer:", row["answer"]["aliases"], "triviaqa")


def nq_open_item(number: int, row: Row) -> Item:
    item = written_item(number, row, "Q: {question}?\nA:", row["answer"], "nq-open")
    return replace(item, description="Answer these questions:\n\n", separator="\n")


GSM8K = Benchmark(
    Hub("openai/gsm8k", "main", "test"),
    "gsm8k",
    {"train": ["train.jsonl"], "eval": ["test.jsonl"]},
    gsm8k_item,
    Size(eval_items=1319, train_items=7473, tokens=250),
    lm_eval="gsm8k",
    kind="written",
    shots=(5,),
)
TRIVIAQA = Benchmark(
    Hub("mandarjoshi/trivia_qa", "rc.nocontext"),
    "triviaqa",
    {"train": ["train.jsonl"], "eval": ["validation.jsonl"]},
    triviaqa_item,
    Size(eval_items=17944, train_items=138384, tokens=40),
    lm_eval="triviaqa",
    kind="written",
)
NQ_OPEN = Benchmark(
    Hub("google-research-datasets/nq_open", "nq_open"),
    "nq-open",
    {"train": ["NQ-open.train.jsonl"], "eval": ["NQ-open.dev.jsonl"]},
    nq_open_item,
    Size(eval_items=3610, train_items=87925, tokens=30),
    lm_eval="nq_open",
    kind="written",
)
