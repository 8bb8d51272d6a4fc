"""Sheets with `format: open`. The examples are model-written."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from typer.testing import CliRunner

import senselens
from senselens import cli
from senselens.errors import WARNINGS
from senselens.items import GenerationSettings, Item, Shot
from senselens.stages.accuracy.history import by_content
from senselens.tasks.questions.entry import OwnTask
from senselens.workflow.read_config import read_config
from tiny_models import save_tiny

PATTERN = {"match": "pattern"}


def load(tmp_path, text, **settings):
    (tmp_path / "q.csv").write_text(text, encoding="utf-8")
    return senselens.load_task(tmp_path / "q.csv", **{"format": "open"} | settings).items


@pytest.mark.parametrize(
    "text",
    [
        "question,answer2,answer1\nWho?,Ann Lee,Ann\n",
        'question,answers\nWho?,"Ann\nAnn Lee"\n',
        "question,answer\nWho?,\"['Ann', 'Ann Lee']\"\n",
        '{"question": "Who?", "answers": ["Ann", "Ann Lee"]}\n',
    ],
)
def test_the_ways_to_give_several_answers(tmp_path, text):
    (item,) = load(tmp_path, text)
    assert (item.choices, item.accepted) == ((("Question: Who?\nAnswer:", " Ann"),), ("Ann", "Ann Lee"))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("question,answer\nWho?,Ann\n", {"format": None}, "format: open"),
        ("question,answers\nWho?,Ann\n", {"format": None}, "format: open"),
        ("question,answer1,answer2\nWho?,Ann,\n", {"format": None}, "fewer than two choices"),
        ("question,A,B,answer\nWho?,Ann,Bo,B\n", {}, r"has choices \(a, b\)"),
        ("question,answer\nWho?,Ann\nWhy?,\n", {}, "line 3 .*: it has no answer"),
        ("question,notes\nWho?,Ann\n", {}, "no column of answers"),
        ("question,answer\nWho?,Ann\n", {"template": "{question} {answer}"}, "shows the answer"),
        ("question,answer1,answer2,label\nWho?,Ann,Bo,2\n", {}, "answer1, answer2 look like choices"),
        ("question,answer1,answer2,correct_answer\nWho?,Ann,Bo,2\n", {}, "look like choices"),
        ("question,distractor1,correct_answer\nWho?,Ann,Bo\n", {}, "has choices"),
        ('{"input": "Who?", "target_scores": {"Ann": 0, "Bo": 1}}', {}, "has choices"),
        ("question,answer,alternatives\nWho?,Ann,Annie\n", {}, "more accepted answers"),
        ("question,answer\nWho?,\n", {}, "gives no answers"),
        ('question,answer\nSum?,"2 + 2 = 4\n#### 4"\n', {}, "row 0 .*worked solution"),
        ('question,answer\nSort?,"[4, 7]"\nAgain?,"[1, 9]"\n', {}, "rows 0, 1 .*one answer or several"),
        ('{"question": "Sort?", "answer": [4, 7]}', {}, "one answer or several"),
        ("question,A,B\nWho?,Ann,Bo\n", {"format": None, "match": "normalised"}, "`match` is for"),
        ("question,answer\nWho?,Ann\n", {"match": "exakt"}, "Did you mean 'exact'"),
        ("question,answer\nWho?,A.*\nWhy?,(so\n", PATTERN, "row 1 .*not a regular expression"),
        ("question,answer\nWho?,a\\nb\n", PATTERN, "an answer is one line"),
        ("question,answer\nWho?,x_{i}\n", PATTERN, "Write a brace as"),
        ("question,answer,example\nWho?,A.*,Bo\n", PATTERN, "'Bo' does not fit"),
        ("question,answer,example\nWho?,A.*,Ann\nWhy?,.*,\n", PATTERN, "row 1 .*every row an example"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(tmp_path, text, settings, message):
    with pytest.raises(senselens.UserError, match=message):
        load(tmp_path, text, **settings)


def test_a_list_of_numbers_among_plain_answers_is_one_answer(tmp_path, capsys):
    rows = 'Range?,"[-1, 1]"\nWho?,Ann\n'
    assert load(tmp_path, f"question,answer\n{rows}")[0].accepted == ("[-1, 1]",)
    assert "row 0 (line 2 of the sheet): a list of numbers is one answer" in capsys.readouterr().err
    assert load(tmp_path, f"question,answers\n{rows}")[0].accepted == ("-1", "1")
    assert load(tmp_path, 'question,answer\nRange?,"[""[-1, 1]""]"\n')[0].accepted == ("[-1, 1]",)


def test_pandas_gives_the_same_items_and_shots_in_every_format(tmp_path):
    answers = [18, 2.75, 3e-06, 0.1 * 3, -4, 2e15]
    table = pd.DataFrame({"question": [f"Sum {n}?" for n in range(6)], "answer": answers})
    table.to_csv(tmp_path / "q.csv", index=False)
    table.to_json(tmp_path / "q.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "q.parquet")
    for shots in (2, 0):
        first, *others = (
            senselens.load_task(x, format="open", shots=shots).items for x in tmp_path.glob("q.*")
        )
        assert others == [first, first]
    assert [x.options[0] for x in first] == ["18", "2.75", "0.000003", "0.3", "-4", "2000000000000000"]


@pytest.mark.parametrize("typed", ["1.50", "007", "3.141592653589793", "1e5", "2.00"])
def test_a_typed_number_is_measured_as_it_was_typed(tmp_path, typed):
    assert load(tmp_path, f"question,answer\nSum?,{typed}\n")[0].options == (typed,)


def test_an_example_is_what_a_pattern_shows_and_measures(tmp_path):
    (item,) = load(tmp_path, "question,answer,example\nYear?,\\d{4},1984\n", **PATTERN)
    assert (item.as_shot().answer, item.choices[0].continuation) == ("1984", " 1984")
    assert (item.accepted, item.matching) == ((r"\d{4}",), "pattern with example")


def test_a_published_layout_without_its_choices_keeps_the_answers_text(tmp_path):
    (item,) = load(tmp_path, "question,distractor1,correct_answer\nWho?,Ann,Bo\n", columns={"choices": None})
    assert item.accepted == ("Bo",)


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("Body", "Ann has 9 plums."),
        ("setup", "a tank holds 90 litres and loses 4 each hour"),
        ("材料", "小明有九个李子。"),
    ],
)
@pytest.mark.parametrize(
    ("rest", "task_format"), [({"answer": "5"}, "open"), ({"A": "5", "B": "6", "answer": "A"}, None)]
)
def test_a_column_of_sentences_is_not_dropped(name, facts, rest, task_format):
    rows = [{"id": "p 1", name: facts, "question": "How many?", "solution": "Take 4 from 9.", **rest}]
    if task_format == "open" or name == "Body":
        with pytest.raises(
            senselens.UserError, match=f"'{name.lower()}' (holds sent|looks like the context)"
        ) as raised:
            senselens.load_task(rows, format=task_format)
        message = str(raised.value)
    else:
        assert senselens.load_task(rows) and f"'{name}' holds sentences" in (message := WARNINGS[-1])
    assert "solution" not in message
    used, unused = (
        senselens.load_task(rows, format=task_format, columns={"context": x}) for x in (name, None)
    )
    assert used.items[0].prompt.startswith(facts)
    assert unused.source.endswith(f"columns not used: id, {name.lower()}, solution)")


def test_a_worked_solution_is_never_taken_for_the_question():
    rest = {"solution": "Half of 30 is what is left when 15 are taken from it.", "answer": "15"}
    (item,) = senselens.load_task([{"problem": "Halve 30.", **rest}], format="open").items
    assert item.fields == {"question": "Halve 30."}
    for name in ("exercise", "aufgabe"):
        with pytest.raises(senselens.UserError, match=f"questions are in '{name}'"):
            senselens.load_task([{name: "Halve 30.", **rest}], format="open")


def test_one_question_with_two_answers_gets_a_warning(tmp_path, capsys):
    load(tmp_path, "question,answer\nWho?,Ann\nWho?,Bo\n")
    assert "the same question has different answers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "said"),
    [("(8)", "not a plain number"), ("#DIV/0!", "not a plain number"), ("7.200", "a decimal comma")],
)
def test_a_number_that_may_be_misread_gets_a_warning(tmp_path, capsys, answer, said):
    rows = [f"Sum {n}?;{text}" for n, text in enumerate([answer, "2,5", "3,5", "4", "5"])]
    load(tmp_path, "\n".join(["question;answer", *rows]))
    (warning,) = capsys.readouterr().err.splitlines()
    assert "row 0 " in warning and said in warning


def test_match_in_a_config_and_on_the_command_line(tmp_path):
    entry = {"name": "q", "eval": "q.csv", "format": "open"}
    read_config([], {"tasks": [entry | PATTERN]})
    assert OwnTask(**entry, match="normalised").spec() == OwnTask(**entry).spec()
    (tmp_path / "q.csv").write_text("question,answer\nWho?,Ann\n")
    places = {
        "model": save_tiny(tmp_path / "m", "gpt2"),
        "task": tmp_path / "q.csv",
        "out": tmp_path / "s.csv",
    }
    arguments = ["score", *(f"--{name}={path}" for name, path in places.items()), "--match", "exact"]
    assert "Set `format: open`" in CliRunner().invoke(cli.app, arguments).output
    assert CliRunner().invoke(cli.app, [*arguments, "--format", "open"]).exit_code == 0
    assert pd.read_csv(tmp_path / "s.csv")["matching"].tolist() == ["exact"]


@pytest.mark.parametrize("answers", [["Ann", "Ann Lee"], ["18.0"], ["2e-07"], ["2.10"]])
def test_an_item_of_release_3_is_found_in_a_checkpoints_history(answers):
    def key(item):
        return by_content(pd.DataFrame({"row": [0], "choice": [0]}), [item]).index[0]

    def today(answers, **settings):
        rows = [{"question": "Which version?", "answer": json.dumps(answers)}]
        train = [{"question": "Sum?", "answer": "7.0"}]
        return senselens.load_task(rows, train=train, shots=1, format="open", **settings).items[0]

    stored = replace(
        Item(0, "Question: {question}\nAnswer:", {"question": "Which version?"}, (answers[0],), 0, "written"),
        shots=(Shot(0, "Question: Sum?\nAnswer:", " ", "7.0"),),
        writing=GenerationSettings(("\n", ". ", ", ", "。")),
        accepted=tuple(answers),
        matching="open",
    )
    assert key(stored) == key(today(answers))
    assert key(stored) not in (key(today([*answers, "Bo"])), key(today(answers, match="exact")))


def test_short_facts_nested_answers_and_pairs_of_numbers_are_pointed_out():
    with pytest.raises(senselens.UserError, match="'facts' holds sentences"):
        senselens.load_task(
            [{"facts": "5 pears, 2 eaten", "question": "Left?", "answer": "3"}], format="open"
        )
    rows = [{"question": "Who?", "answers": {"text": ["Ann", "she"], "answer_start": [0, 9]}}]
    with pytest.raises(senselens.UserError, match=r"`columns: \{answer: answers.text\}`"):
        senselens.load_task(rows, format="open")
    task = senselens.load_task(rows, format="open", columns={"answer": "answers.text"})
    assert task.items[0].accepted == ("Ann", "she")
    senselens.load_task(
        [{"question": f"{x}?", "answer": x} for x in ("4", "5", "-2,1", "6", "7")], format="open"
    )
    assert "row 2: an answer such as 1,2 is read as the number 1.2" in WARNINGS[-1]
