"""The audit on real benchmarks and with real training: `make test-audit` prints the docs' figures.

It needs the benchmarks in ../shared, and downloads two small models.
"""

import json
import random
import re
import textwrap
from dataclasses import replace

import pytest
import transformers
import yaml

import senselens
from senselens.files import read_csv
from senselens.stages.audit.corpus import CorpusFile
from senselens.stages.audit.leaks import leaks_in, scan
from senselens.stages.audit.matching import Matcher
from small_study import ROOT, snakemake
from tiny_models import make_tokenizer

TASKS = ["piqa", "boolq", "winogrande", "arc-easy", "hellaswag", "openbookqa", "commonsenseqa", "socialiqa"]


def retyped(item, draw):
    text, answer = " ".join(item.fields.values()), item.options[item.gold]
    text = (
        text.replace("_", answer)
        if item.kind == "blank"
        else text + draw.choice([" ", "\nAnswer: "]) + answer
    )
    text = draw.choice([str.upper, str.lower, str.title, str])(text)
    return textwrap.fill(re.sub(r"[^\w\s]", draw.choice(["", r" \g<0> ", "’"]), text), 50)


def test_retyped_items_are_found_in_real_text(shared, tmp_path):
    items = [
        x for task in TASKS for x in senselens.load_task(task, data_dir=shared / "data", limit=1300).items
    ]
    draw, matcher = random.Random(0), Matcher(items)
    planted = set(draw.sample(range(len(items)), 1500))
    documents = (shared / "data/wikitext/wiki.test.raw").read_text().splitlines()
    for at in planted:
        documents[draw.randrange(len(documents))] += f" {retyped(items[at], draw)} "
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    found, judged = scan(matcher, CorpusFile(tmp_path / "a.jsonl")).keys(), planted - set(matcher.too_short)
    recall, false = len(found & judged) / len(judged), len(found - planted) / (len(items) - len(planted))
    print(f"\n{len(items)} items, {len(matcher.too_short)} too short; found {recall:.2%}; others {false:.2%}")
    assert recall >= 0.98 and false < 0.005


@pytest.mark.parametrize("task", ["boolq", "arc-easy", "socialiqa", "piqa"])
def test_a_finished_prompt_with_its_row_is_flagged_as_the_item_is(shared, tmp_path, task):
    """A third of the items is planted whole, and of another third only the first field."""
    items, draw = senselens.load_task(task, data_dir=shared / "data", limit=900).items, random.Random(0)
    texts = [*(retyped(x, draw) for x in items[::3]), *(next(iter(x.fields.values())) for x in items[1::3])]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

    def as_in_lm_eval(item):
        prompt, letters = replace(item, lettered=True).choices[0].context, "ABCDE"[: len(item.options)]
        row = json.dumps({**item.fields, "choices": item.options, "label": item.gold})
        return replace(item, template="{q}", fields={"q": prompt}, options=tuple(letters), source_row=row)

    expected, actual = (
        {at: leak.has_answer for at, leak in leaks_in(x, CorpusFile(tmp_path / "a.jsonl"))[0].items()}
        for x in (items, list(map(as_in_lm_eval, items)))
    )
    print(f"\n{task}: {len(expected)} flagged, and {len(actual)} as finished prompts")
    assert actual == expected


def test_a_leak_raises_the_score_of_the_model_that_saw_it_and_not_of_another(tmp_path):
    draw, tokenizer = random.Random(0), make_tokenizer("gpt2")

    def fact():
        words = ["".join(draw.choices("aeinorst", k=3)) for _ in range(12)]
        return {"question": " ".join(words[:9]), "choices": words[9:], "label": "ABC"[draw.randrange(3)]}

    def text_of(x):
        return f"{x['question']} {x['choices']['ABC'.index(x['label'])]}"

    asked, others = ([fact() for _ in range(count)] for count in (200, 120))
    (tmp_path / "facts.jsonl").write_text("".join(json.dumps(x) + "\n" for x in asked))
    for name, facts in {"leaky": others[:60] + asked[:60], "clean": others}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(map(text_of, facts)))
        transformers.set_seed(0)
        config = transformers.GPT2Config(
            vocab_size=len(tokenizer), n_positions=64, n_embd=64, n_layer=2, n_head=4
        )
        trainer = transformers.Trainer(
            transformers.GPT2LMHeadModel(config),
            transformers.TrainingArguments(
                tmp_path / name,
                max_steps=1500,
                save_steps=1500,
                learning_rate=5e-3,
                disable_tqdm=True,
                per_device_train_batch_size=24,
                report_to=[],
            ),
            transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
            [tokenizer(text_of(x)) for x in facts],
            processing_class=tokenizer,
        )
        trainer.save_model(tmp_path / name / "checkpoint-0")
        trainer.state.save_to_json(tmp_path / name / "checkpoint-0/trainer_state.json")
        trainer.train()
    config = {
        "models": [{"name": name, "path": name} for name in ("leaky", "clean")],
        "tasks": [{"name": "facts", "eval": "facts.jsonl", "template": "{question}"}],
        "audit": {"corpus": "leaky.txt"},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    print((tmp_path / "results/summary.txt").read_text())
    lines = read_csv(tmp_path / "results/tables/audit.csv").query("flag == 'in-corpus'").set_index("model")
    assert lines["raised"].to_dict() == {"leaky@1500": 1, "clean@1500": 0} and set(lines["flagged"]) == {60}


def test_a_sheet_with_faults_of_each_kind(tmp_path):
    tasks = [{"name": "mine", "eval": str(ROOT / "tests/stages/audit/faulty.csv")}]
    config = {"models": ["gpt2", "smollm2-135m"], "tasks": tasks, "stages": ["accuracy", "audit"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    flags = read_csv(tmp_path / "results/audit/mine.csv")
    print(flags.to_csv(index=False), (tmp_path / "results/summary.txt").read_text())
    rows = flags.groupby("flag")["row"].agg(list)
    assert rows["duplicate"] == [30, 31, 35] and rows["no-question-needed"] == [34, 36, 37, 38]
    assert {32, 33} & set(rows["suspect-answer"])
