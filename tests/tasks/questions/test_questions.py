import json
from pathlib import Path

import openpyxl
import pytest
from pydantic import ValidationError

from senselens.errors import UserError
from senselens.items import Choice
from senselens.tasks.questions import reader
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.splits import load_part


@pytest.fixture
def task(tmp_path):
    """A task from CSV text, or from a list of records."""

    def task(content, **settings):
        path = tmp_path / ("q.csv" if isinstance(content, str) else "q.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return OwnTask(name="mine", eval=str(path), **settings).spec()

    return task


@pytest.fixture
def read(task):
    return lambda content, **settings: reader.read(task(content, **settings), "eval").items


def golds(items):
    return [item.gold for item in items]


def test_default_prompts_and_uneven_choices(read):
    first, second = read("context,question,A,B,C,answer\nIt rains.,Take?,hat,coat,,B\n\n,{Why}?,x,y,z,c\n")
    assert first.choices == tuple(Choice("It rains.\nQuestion: Take?\nAnswer:", c) for c in (" hat", " coat"))
    assert second.prompt == "Question: {Why}?\nAnswer:"
    assert [(item.row, len(item.options), item.gold) for item in (first, second)] == [(0, 2, 1), (1, 3, 2)]


@pytest.mark.parametrize(
    "names", ["A,B", "choice1,choice2", "Choice 0,Choice 1", "option_a,option_b", "A),B)", "1,2"]
)
def test_choice_columns_are_ordered_by_name(read, names):
    first, second = names.split(",")
    (item,) = read(f"label,{second},question,{first}\nB,y,q,x\n")
    assert (item.options, item.gold) == (("x", "y"), 1)


def test_ten_or_more_choices_are_in_numeric_order(read):
    (item,) = read([{"question": "q", **{f"choice{n}": f"c{n}" for n in range(12, 0, -1)}, "answer": 12}])
    assert item.options == tuple(f"c{n}" for n in range(1, 13))
    assert item.gold == 11


@pytest.mark.parametrize(
    "choices",
    [
        ["x", "1.50"],
        '["x", 1.50]',
        "['x', 1.50]",
        {"A": "x", "B": "1.50"},
        {"text": ["x", "1.50"], "label": ["A", "B"]},
        [{"text": "x", "label": "A"}, {"text": "1.50", "label": "B"}],
    ],
)
def test_choices_in_one_cell(read, choices):
    (item,) = read([{"question": "q", "choices": choices, "answer": "B"}])
    assert (item.options, item.gold) == (("x", "1.50"), 1)


def test_choices_that_no_comma_parts_are_not_joined(read):
    with pytest.raises(UserError, match="not a list of texts"):
        read([{"question": "q", "choices": "['wet' 'dry', 'cold']", "answer": "A"}])


def test_letters_follow_the_choices_own(read):
    assert golds(read([{"question": "q", "choices": {"B": "y", "A": "x"}, "answer": "A"}])) == [1]


def labelled(choices, labels):
    return [
        {"question": f"q{n}", "choices": choices.split(), "answer": a} for n, a in enumerate(labels.split())
    ]


@pytest.mark.parametrize(
    ("choices", "labels", "expected"),
    [
        ("x y z", "0 1", [0, 1]),
        ("x y z", "1 3.0", [0, 2]),
        ("x y z", "(a) C. option_b", [0, 2, 1]),
        ("cat dog", "Dog cat", [1, 0]),
        ("us US", "US us", [1, 0]),
        ("1 2 3", "1 3", [0, 2]),  # as positions and as texts they agree
        ("2 1 12", "1 2 12", [1, 0, 2]),  # the last row decides for all
        ("7 007", "007", [1]),
    ],
)
def test_labels_with_one_meaning(read, choices, labels, expected):
    assert golds(read(labelled(choices, labels))) == expected


@pytest.mark.parametrize(
    ("choices", "labels", "meanings"),
    [
        ("x y z", "1 2", {"from0": [1, 2], "from1": [0, 1]}),
        ("3 2 1", "1 3", {"from1": [0, 2], "text": [2, 0]}),
        ("b a", "A B", {"letter": [0, 1], "text": [1, 0]}),
        ("2 1 9", "1 2 1 3", {"from1": [0, 1, 0, 2]}),  # or texts, of which the last is mistyped
    ],
)
def test_labels_with_several_meanings_need_the_setting(read, choices, labels, meanings):
    for setting, expected in meanings.items():
        with pytest.raises(UserError, match=f"`labels: {setting}`.*`--labels {setting}`"):
            read(labelled(choices, labels))
        assert golds(read(labelled(choices, labels), labels=setting)) == expected


@pytest.mark.parametrize("labels", ["0 1 3", "A B z", "A B D", "0 1 -1"])
def test_one_meaning_holds_for_the_whole_file(read, labels):
    with pytest.raises(UserError, match=r"1 bad row:\n  row \d: its answer"):
        read(labelled("x y z", labels))


@pytest.mark.parametrize(
    ("text", "options", "kind", "expected"),
    [
        ("question,answer\na,Yes\nb,no\n", ("no", "yes"), "yes_no", [1, 0]),
        ("question,answer\na,TRUE\nb,false\n", ("false", "true"), "choice", [1, 0]),
        ("question,A,B,answer\na,Yes,No,yes\nb,Yes,No,No\n", ("Yes", "No"), "yes_no", [0, 1]),
    ],
)
def test_yes_and_no(read, text, options, kind, expected):
    items = read(text)
    assert (items[0].options, items[0].kind, golds(items)) == (options, kind, expected)


@pytest.mark.parametrize("blank", ["_", "_____", "_ _ _", "[blank]", "<BLANK>", "[MASK]"])
def test_blanks(read, blank):
    middle, end = read(
        f"context,sentence,A,B\n,The {blank} melts.,ice,rock\nHot.,It melts the {blank}.,ice,rock\n"
    )
    assert (middle.kind, middle.choices[0]) == ("blank", Choice("The ice", " melts."))
    assert (end.kind, end.choices[0]) == ("ending", Choice("Hot.\nIt melts the", " ice."))


def test_mapping_and_template(read):
    (item,) = read(
        "Goal,Sub Topic,sol1,sol2,key,label\nDry it,home,towel,hose,A,easy\n",
        columns={"question": "goal", "choices": ["sol2", "sol1"], "answer": "Key"},
        template=r"[{Sub Topic}]\n{Goal}:",
    )
    assert (item.prompt, item.options, item.gold) == ("[home]\nDry it:", ("hose", "towel"), 0)
    assert item.fields == {"sub_topic": "home", "question": "Dry it"}


def test_a_template_needs_no_question_column(read):
    (item,) = read("sentence,A,B\nFine film.,good,bad\n", template="{sentence} It was")
    assert (item.kind, item.choices[0]) == ("choice", Choice("Fine film. It was", " good"))


@pytest.mark.parametrize("text", ["question,A,B\nq,x,y\n", "question,A,B,answer\nq,x,y,\n"])
def test_no_answers_give_no_gold(read, text):
    assert golds(read(text)) == [None]


def test_all_bad_rows_are_reported_at_once(read):
    rows = [
        "ok,x,y,z,A",
        ",x,y,z,A",
        "",
        "q,x,,z,A",
        "q,x,,,A",
        "q,x,y,,C",
        "q,x,y,z,",
        "q,x,x,z,D",
        "q,x,y,z,A,!",
    ]
    with pytest.raises(UserError) as raised:
        read("\n".join(["A title", "question,A,B,C,answer", *rows]))
    head, *lines = str(raised.value).splitlines()
    assert head.endswith("q.csv has 7 bad rows:")
    starts = [
        "it has no q",
        "an empty",
        "it has fewer",
        "its answer 'C'",
        "it has no a",
        "its answer 'D'",
        "it has a cell",
    ]
    for row, (line, number, start) in enumerate(zip(lines, [4, *range(6, 12)], starts, strict=True), start=1):
        assert line.startswith(f"  row {row} (line {number} of the sheet): {start}")


@pytest.mark.parametrize(
    ("header", "part"),
    [
        *((f"A,B,{name}", "the answer") for name in ("anwser", "answers", "lable", "Correct Option", "gold")),
        *((f"A,B,{name}", "the context") for name in ("contxt", "Contexts", "story")),
        *((f"A,B,{name}", "a choice") for name in ("D", "CC", "C (optional)", "option_c", "\u0421")),
        *((f"choice1,choice2,{name}", "a choice") for name in ("chioce3", "choice4", "choice 3 (if any)")),
    ],
)
def test_a_column_that_seems_meant_is_not_skipped(read, header, part):
    with pytest.raises(UserError, match=f"looks like {part}"):
        read(f"question,{header}\nq,x,y,z\n")


def test_other_columns_and_invisible_spaces_are_stated(task):
    text = "id,n,topic,story,question,A,B,answer,explanation\n1,2,t,s,a\xa0b,x,y,A,e\n"
    split = reader.read(task(text, columns={"context": None}), "eval")
    assert split.items[0].fields == {"question": "a\xa0b"}
    assert "letter; columns not used: id, n, topic, story, explanation)" in split.source
    assert "row 0 (line 2 of the sheet): a text has a non-breaking" in split.warnings[0]


PLAIN = "question,A,B,answer\nq,x,y,A\n"


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("question,A,B\n", {}, "no questions"),
        ("question,answer\nq,Paris\n", {}, "has no choices"),
        ("question,answer\na,yes\nb,no\nc,maybe\n", {}, "row 2 .line 4 of the sheet.: its answer 'maybe'"),
        ("question,A,B,answer,label\nq,x,y,A,B\n", {}, "`columns.answer`"),
        ("question,A,B,choice1,choice2\nq,w,x,y,z\n", {}, "`columns.choices`"),
        ("question,choices\nq,x|y\n", {}, "row 0 .*: column 'choices' is not a list"),
        ("question,choices\nq,['x' 'y']\n", {}, "row 0"),
        ([{"question": {"stem": "q"}, "choices": ["x", "y"]}], {}, "row 0: column 'question' holds a list"),
        ([{"question": "\ud83d", "choices": ["x", "y"]}], {}, "half of a character"),
        ([{"question": "q", "choices": list(range(101))}], {}, "over 100 choices"),
        ([{"question": "q", "choices": ["x", "y" * 100_000]}], {}, "over 100,000 characters"),
        ("sentence,A,B\nNo gap.,x,y\n_ and _,x,y\n_s fly,x,y\n_.,x,y\n", {}, "4 bad rows"),
        ("sentence,question,A,B\nA _ b,q,x,y\n", {}, "both a question and a sentence"),
        ("sentence,A,B\nA _ b,x,y\n", {"template": "{sentence} So"}, "must end with"),
        (PLAIN, {"template": "{question} {qestion}"}, "Did you mean 'question'"),
        (PLAIN, {"template": "{question} {answer}"}, "shows the answer"),
        ("context,question,A,B\n,q,x,y\n", {"template": "{context} {question}"}, "'context' is empty"),
        (PLAIN, {"columns": {"answer": "answr"}}, "no column 'answr'"),
        (PLAIN, {"columns": {"choices": ["A", "a"]}}, "one column twice"),
        (PLAIN, {"sheet": "one"}, "not a workbook"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals(read, content, settings, message):
    with pytest.raises(UserError, match=message):
        read(content, **settings)


def test_one_workbook_holds_both_splits_and_unused_cells_do_not_matter(tmp_path):
    workbook, path = openpyxl.Workbook(), str(tmp_path / "q.xlsx")
    for name in ("test", "more"):
        sheet = workbook.create_sheet(name)
        sheet.append(["id", "question", "A", "B", "answer"])
        sheet.append(["=ROW()", name, 3, 4, 4])
    workbook.save(path)
    spec = OwnTask(name="mine", eval=path, sheet="test", train=path, train_sheet="more").spec()
    for part, question in [("eval", "test"), ("train", "more")]:
        (item,) = load_part(spec, part).items
        assert (item.fields, item.options, item.gold) == ({"question": question}, ("3", "4"), 1)


def test_without_a_training_file_the_rows_are_halved(task):
    spec = task("question,A,B,answer\n" + "".join(f"q{n},x,y,A\n" for n in range(10)))
    train, heldout = ([item.row for item in load_part(spec, part).items] for part in ("train", "heldout"))
    assert len(train) == 5
    assert sorted(train + heldout) == list(range(10))


def test_a_hub_data_set(monkeypatch):
    def hub_rows(dataset, config, split, mend, revision):
        row = {"goal": split, "sol1": "x", "sol2": "y", "label": {"train": 0, "test": -1}[split]}
        return [row], f"{dataset}/{config}"

    monkeypatch.setattr(reader, "hub_rows", hub_rows)
    columns = {"question": "goal", "choices": ["sol1", "sol2"]}
    spec = OwnTask(
        name="p", dataset="some/set", config="c", eval="test", train="train", columns=columns
    ).spec()
    assert reader.files(spec, "eval") == []
    assert reader.read(spec, "eval").source.startswith("some/set/c")
    assert [golds(reader.read(spec, split).items) for split in ("train", "eval")] == [[0], [None]]


def test_files(task):
    spec = task(PLAIN, train="absent.csv")
    assert reader.files(spec, "eval") == [Path(spec.settings["eval"])]
    with pytest.raises(UserError, match=r"absent\.csv.*`train`"):
        reader.files(spec, "train")


@pytest.mark.parametrize(
    "settings",
    [
        {"lables": "text"},
        {"labels": 1},
        {"config": "c"},
        {"train": "q.csv"},
        {"train_sheet": "s"},
        {"dataset": "d", "sheet": "s"},
        {"columns": {"gold": "g"}},
        {"columns": {"answer": ["a", "b"]}},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        OwnTask(name="mine", eval="q.csv", **settings)
