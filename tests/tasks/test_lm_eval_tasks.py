"""Tasks that are taken from lm-eval, against the requests that lm-eval builds from the same files."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

import senselens
from senselens.files import write_jsonl
from senselens.scoring.chat import Chat
from senselens.scoring.prompts import render
from senselens.tasks.lm_eval_tasks import LmEvalTask, files
from senselens.tasks.splits import load_part, read_source
from tiny_models import make_tokenizer

pytest.importorskip("lm_eval")
TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}[end]{% endfor %}"
LISTED = {"doc_to_text": "{{q}}\nA. {{c[0]}}\nB. {{c[1]}}\nAnswer:", "doc_to_choice": ["A", "B"]}
VARIANTS = {
    "plain": {"description": "Answer well.\n\n"},
    "prefix": {"doc_to_text": "Q: {{q}}", "gen_prefix": "The answer is"},
    "own-template": {
        "fewshot_config": {"sampler": "first_n", "doc_to_text": "Example: {{q}}\nSolution:"},
        "fewshot_delimiter": "\n###\n",
        "target_delimiter": "\n",
    },
    "given": {
        "fewshot_config": {"samples": [{"q": f"Given {n}?", "c": ["x", "y"], "g": 1} for n in range(4)]}
    },
    "own-split": {"fewshot_split": "test"},
    "contexts": {"doc_to_text": "g", "doc_to_target": "q"},
    "word": {"output_type": "loglikelihood", "doc_to_choice": None, "doc_to_target": " {{c[g]}}"},
}


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("tasks")
    for name in ("test", "train", "other"):
        write_jsonl(folder / f"{name}.jsonl", rows(name))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield folder


def rows(word):
    return [{"q": f"Which {word} {n}?", "c": [f"ice {n}", "steam"], "g": n % 2} for n in range(6)]


def written(name, train="train.jsonl", **keys):
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "test.jsonl", "train": train}},
        "test_split": "test",
        "training_split": "train",
        "output_type": "multiple_choice",
        "doc_to_text": "Q: {{q}}\nA:",
        "doc_to_choice": "c",
        "doc_to_target": "g",
        "metric_list": [{"metric": "acc"}],
    }
    Path(f"{name}.yaml").write_text(yaml.safe_dump(task | keys))
    return f"{name}.yaml"


def their_texts(path, shots, tokenizer=None):
    from lm_eval.tasks import TaskManager

    def as_chat(turns, add_generation_prompt=True):
        ending = {
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": not add_generation_prompt,
        }
        return tokenizer.apply_chat_template(turns, tokenize=False, **ending)

    (task,) = TaskManager(include_defaults=False).load([path])["tasks"].values()
    task.set_config("num_fewshot", shots)
    task.set_fewshot_seed(1234)
    task.build_all_requests(
        apply_chat_template=bool(tokenizer), fewshot_as_multiturn=True, chat_template=as_chat
    )
    return [(x.args[0].rstrip(), "".join(x.args)) for x in task.instances]


def our_texts(items, chat=None):
    return [(x.context, x.context + x.continuation) for item in items for x in render(item, chat=chat)]


@pytest.mark.parametrize("name", VARIANTS)
def test_prompts_are_lm_evals_with_and_without_chat(name):
    tokenizer, path = make_tokenizer("gpt2"), written(name, **VARIANTS[name])
    tokenizer.chat_template = TEMPLATE + "{% if add_generation_prompt %}[assistant]{% endif %}"
    items = senselens.load_task(lm_eval=path, shots=2).items
    assert our_texts(items) == their_texts(path, 2)
    assert our_texts(items, Chat("m", tokenizer, None, {})) == their_texts(path, 2, tokenizer)


def test_a_groups_members_have_their_own_shots_and_its_files_are_watched(folder):
    members = [written("first"), written("second", "other.jsonl")]
    Path("both.yaml").write_text(yaml.safe_dump({"group": "both", "task": ["first", "second"]}))
    whole = senselens.load_task(lm_eval="both.yaml", shots=2).items
    assert our_texts(whole) == [text for path in members for text in their_texts(path, 2)]
    assert all(item in whole for item in senselens.load_task(lm_eval="both.yaml", shots=2, sample=3).items)
    fixed = senselens.load_task(lm_eval="both.yaml", shots=2, shot_draw="fixed").items
    assert len({item.shots for item in fixed}) == 2
    watched = {path.name for path in files(LmEvalTask(lm_eval="both.yaml").spec(), "eval")}
    assert watched == {"both.yaml", *members, "test.jsonl", "train.jsonl", "other.jsonl"}


def test_a_question_with_its_options_in_another_order_is_not_its_own_shot():
    write_jsonl(Path("turned.jsonl"), [x | {"c": x["c"][::-1], "g": 1 - x["g"]} for x in rows("test")])
    items = senselens.load_task(lm_eval=written("turned", "turned.jsonl", **LISTED), shots=5).items
    assert [render(item)[0].context.count(f"Which test {item.row}?") for item in items] == [1] * 6
    assert all(len(item.shots) == 5 for item in items)


def test_a_data_file_may_have_include_in_its_name():
    pd.DataFrame(rows("test")).to_parquet("include_test.parquet")
    source = {"dataset_path": "parquet", "dataset_kwargs": {"data_files": "include_test.parquet"}}
    path = written("parquet", test_split="train", training_split=None, **source)
    assert Path("include_test.parquet") in files(LmEvalTask(lm_eval=path).spec(), "eval")
    assert len(senselens.load_task(lm_eval=path).items) == 6


def test_the_audit_sees_a_training_items_row_and_fine_tuning_does_not():
    spec = LmEvalTask(lm_eval=written("rows")).spec()
    assert json.loads(read_source(spec, "train").items[0].source_row) == rows("train")[0]
    assert not {"source_row", "marking"} & load_part(spec, "train").items[0].to_record().keys()
