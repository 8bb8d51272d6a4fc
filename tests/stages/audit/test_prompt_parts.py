"""An item of lm-eval is flagged as the same row in a question file is. The rows are model-written."""

import json
from dataclasses import replace

import pytest
import yaml

import senselens
from senselens.files import write_jsonl
from senselens.items import GenerationSettings, Item
from senselens.stages.audit.copies import copies
from senselens.stages.audit.corpus import CorpusFile
from senselens.stages.audit.leaks import leaks_in
from senselens.stages.audit.prompt_parts import in_parts

PASSAGE = (
    "The ferry at Oskby leaves twice a day in summer. In winter the sound freezes over, and the islanders "
    "drive across the ice on a road that is marked with young spruce trees."
)
QUESTION = "What marks the winter road?"
CHOICES = ["a row of young spruce trees", "red flags on iron poles", "lamps that the pilots light at dusk"]
ROW = {"title": "Oskby", "context": PASSAGE, "question": QUESTION, "choices": CHOICES, "answer": "A"}
RULES = "Read the text below with care, and then choose the best of the options that follow it."
CORPORA = {
    "the passage alone": (PASSAGE, None),
    "the passage and the options": (f"{PASSAGE} {' '.join(CHOICES)}", None),
    "no answer": (f"{PASSAGE} {QUESTION} Nobody says.", False),
    "the answer": (f"{PASSAGE} {QUESTION} It is {CHOICES[0]}.", True),
}


def listed(form, labels="ABC"):
    return "".join(form.format(label, choice) for label, choice in zip(labels, CHOICES, strict=True))


def from_lm_eval(prompt, options, row=ROW, gold=0, kind="choice"):
    writing = GenerationSettings() if kind == "written" else None
    item = Item(0, "{question}", {"question": prompt}, tuple(options), gold, kind, writing=writing)
    return replace(item, source_row=json.dumps(row))


ASKED = f"{RULES}\nTitle: Oskby\n{PASSAGE}\nQuestion: {QUESTION}"
COLUMNS = {"support": PASSAGE, "question": QUESTION} | dict(zip("xyz", CHOICES, strict=True))
ITEMS = {
    "cloze": from_lm_eval(f"{ASKED}\nAnswer:", CHOICES),
    "letters": from_lm_eval(ASKED + listed("\n{}. {}") + "\nA:", "ABC"),
    "on one line": from_lm_eval(ASKED + listed(" ({}) {}", "abc") + " Answer:", ["(a)", "(b)", "(c)"]),
    "numbers and columns": from_lm_eval(ASKED + listed("\n{}) {}", "123"), "123", COLUMNS),
    "a written letter": from_lm_eval(ASKED + listed("\n({}) {}"), ["(A)"], kind="written"),
    "listed texts": from_lm_eval(ASKED + listed("\n{} {}", "---"), CHOICES),
    "an assembled query": from_lm_eval(ASKED, CHOICES, ROW | {"query": ASKED}),
    "a cleaned passage": from_lm_eval(ASKED, CHOICES, ROW | {"context": PASSAGE.replace(". ", ". [step] ")}),
}


def answers_found(items, text, folder):
    (folder / "corpus.txt").write_text(text)
    leaks, too_short = leaks_in(items, CorpusFile(folder / "corpus.txt"))
    assert not too_short
    return [leaks[at].has_answer if at in leaks else None for at in range(len(items))]


@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_a_prompt_is_flagged_as_the_row_of_a_question_file_is(tmp_path, item):
    (plain,) = senselens.load_task([ROW]).items
    for text, expected in CORPORA.values():
        assert answers_found([plain], text, tmp_path) == answers_found([item], text, tmp_path) == [expected]


def test_the_items_that_lm_eval_itself_makes(tmp_path):
    pytest.importorskip("lm_eval")
    write_jsonl(tmp_path / "rows.jsonl", [ROW])
    task = {
        "task": "ferry",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "{{context}}\n{{question}}\nA. {{choices[0]}}\nB. {{choices[1]}}\nC. {{choices[2]}}",
        "doc_to_choice": ["A", "B", "C"],
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "ferry.yaml").write_text(yaml.safe_dump(task))
    item = in_parts(senselens.load_task(lm_eval=str(tmp_path / "ferry.yaml")).items[0])
    assert item.fields == {"context": PASSAGE, "question": QUESTION} and list(item.options) == CHOICES


def test_a_blank_a_last_word_and_a_question_made_of_numbers():
    contexts = ("The cup fell off the shelf because the cup", "The cup fell off the shelf because the cat")
    blank = Item(0, "{sentence}", {"sentence": "_ was wet."}, contexts, 0, "blank", source_row="{}")
    assert in_parts(blank).prompt == "The cup fell off the shelf because the _ was wet."
    assert in_parts(blank).options == ("cup", "cat")
    start = PASSAGE.removesuffix(" trees.")
    assert in_parts(from_lm_eval(start, ["trees"], {"text": PASSAGE}, kind="greedy")).prompt == start
    asked = "Statement 1: what is 9 plus 12?"
    assert in_parts(from_lm_eval(asked, ["1"], {"a": 9, "b": 12}, kind="written")).prompt == asked


def test_questions_on_one_passage_are_no_copies_but_one_with_shuffled_options_is():
    def asked(question, row):
        item = from_lm_eval(
            f"{PASSAGE * 3}\n{question}", ["no", "yes"], {"text": PASSAGE * 3, "question": question}
        )
        return replace(item, row=row)

    items = [asked("is there a bridge", 0), asked("does the ferry run in winter", 1)]
    assert not list(copies(items, items)) and not list(copies(items[:1], items[1:]))
    shuffled = ASKED + "".join(f"\n{label}. {text}" for label, text in zip("ABC", CHOICES[::-1], strict=True))
    items = [ITEMS["letters"], replace(from_lm_eval(shuffled, "ABC", gold=2), row=1)]
    ((row, evidence),) = copies(items, items)
    assert row == 1 and evidence.startswith("A near copy of row 0:")
