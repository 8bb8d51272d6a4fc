"""Files as their publishers lay them out, in any language, and splits that keep groups whole."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import senselens
from senselens import cli
from senselens.errors import UserError
from senselens.items import Item
from senselens.stages.finetune.examples import divide
from senselens.study.recipes import Recipe, recipe_settings
from senselens.tasks.splits import halve, load_part
from small_study import SENSELENS


@pytest.fixture
def load(tmp_path):
    def load(content, name="q.csv", saved_as="utf-8", **settings):
        if not isinstance(content, str):
            content, name = json.dumps(content), "q.json"
        (tmp_path / name).write_bytes(content.encode(saved_as))
        return senselens.load_task(tmp_path / name, **settings).items

    return load


def answers(items):
    return [(set(item.options), item.options[item.gold]) for item in items]


WET = [({"sea", "sand"}, "sea")]
LABELLED = [{"label": "A", "text": "sand"}, {"label": "B", "text": "sea"}]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ([{"question": {"stem": "Wet?", "choices": LABELLED}, "answerKey": "B"}], {}),
        ({"name": "x", "examples": [{"input": "Wet?", "target_scores": {"sand": 0, "sea": 1.0}}]}, {}),
        ([{"q": "Wet?", "t": {"sand": 0, "sea": 1}}], {"columns": {"question": "q", "choices": "t"}}),
        ([{"question": "Wet?", "mc1_targets": {"choices": ["sea", "sand"], "labels": [1, 0]}}], {}),
        ([{"question": "Wet?", "correct_answer": "sea", "incorrect_answers": ["sand"]}], {}),
        ("question,distractor1,correct_answer\nWet?,sand,sea\n", {}),
        ("question,good,bad\nWet?,sea,sand\n", {"columns": {"choices": ["good", "bad"], "answer": "good"}}),
        ([{"question": "Wet?", "options": ["(A)sea", "(B) sand"], "label": "A"}], {}),
        ([{"goal": "Wet?", "sol1": "sea", "sol2": "sand", "label": 0}], {}),
        ("Wet?;sea;sand;A\n", {"header": ["question", "A", "B", "answer"]}),
        (
            [{"data": {"Text": "Wet?", "all": ["sea", "sand"]}, "key": [{"is": "sea"}]}],
            {"columns": {"question": "data.text", "choices": "data.all", "answer": "key.0.is"}},
        ),
    ],
)
def test_layouts(load, content, settings):
    (item,) = load(content, **settings)
    assert (item.prompt, answers([item])) == ("Question: Wet?\nAnswer:", WET)


def test_a_right_answer_that_is_always_first_is_shuffled_with_the_seed(load):
    rows = [{"sentence_good": f"{n} cats sit.", "sentence_bad": f"{n} cats sits."} for n in range(40)]
    first, again, other = ([x.gold for x in load(rows, seed=seed)] for seed in (0, 0, 1))
    assert first == again != other and 10 < sum(first) < 30
    assert all(item.choices[item.gold] == ("", f" {item.row} cats sit.") for item in load(rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Wet?,sea,sand,A\n", "`header`"),
        (
            [{"input": "Wet?", "target_scores": {"sea": 1, "rain": 1, "sand": 0}}],
            "row 0: its answer '0 and 1'",
        ),
        ("question,correct_answer,incorrect_answers\nWet?,sea,sand; dust\n", "`columns.choices`"),
        (
            'question,A,B,answer\n"Wet?,x,y,A\nDry?,x,y,A\nHot",x,y,B\n',
            "line 2 of the sheet: a cell opens with a double quote",
        ),
    ],
)
def test_what_is_ambiguous_is_refused(load, content, message):
    with pytest.raises(UserError, match=message):
        load(content)


def test_several_files_are_one_task_with_categories(tmp_path):
    for name in ("sea", "sky"):
        (tmp_path / f"{name}.csv").write_text(f"article,question,A,B,answer\nThe {name}.,Blue?,yes,no,A\n")
    for files in (tmp_path / "*.csv", [tmp_path / "sea.csv", tmp_path / "sky.csv"]):
        read_back = [(x.row, x.category, x.fields["context"]) for x in senselens.load_task(files).items]
        assert read_back == [(0, "sea", "The sea."), (1, "sky", "The sky.")]
    (item,) = senselens.load_task(
        [{"question": "Wet?", "choices": ["sea", "sand"], "answer": "A", "category": "x"}]
    ).items
    assert (item.category, answers([item])) == ("x", WET)


@pytest.mark.parametrize(
    ("row", "encoding"),
    [
        ("哪个是湿的？,海,沙", "gbk"),
        ("Which is a cat?,猫,狗", "gbk"),
        ("何色？,赤,青", "shift_jis"),
        ("Cat?,猫,犬", "shift_jis"),
        ("Кто?,он,я", "cp1251"),
        ("什麼在太陽下?,a,b", "big5"),
        ("Która rzeka?,Wisła,Łyna", "windows-1250"),
        ("Hangisi ağaç?,meşe,taş", "cp1254"),
        ("A ação é boa?,não,sim", "cp1252"),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(load, row, encoding):
    text = f"question,A,B,answer\n{row},A\n"
    with pytest.raises(UserError, match=r'"CSV UTF-8".*`encoding`.*cp1250'):
        load(text, saved_as=encoding)
    assert load(text, saved_as=encoding, encoding=encoding) == load(text)
    for marked in ("utf-8-sig", "utf-16"):  # a byte-order mark wins over the setting
        assert load(text, saved_as=marked, encoding=encoding) == load(text)


def test_a_file_of_answers_is_decoded_as_the_questions_are(load, tmp_path):
    (tmp_path / "a.txt").write_text("żaba", encoding="utf-16")
    assert load("question,A,B\nKto?,kot,żaba", answers=tmp_path / "a.txt")[0].gold == 1


def test_scripts_without_spaces_get_none_unless_a_setting_says_so(load):
    text = "question,A,B,answer\n哪个是湿的？,海,沙,A\n"
    assert [load(text, space=space)[0].choices[0].continuation for space in (None, True)] == ["海", " 海"]
    (item,) = load("sentence,A,B,answer\n雨で_が濡れた。,道,空,A\n")
    assert "".join(item.choices[0]) == "雨で道が濡れた。"


def test_own_words_for_yes_and_no(load):
    items = load("question,answer\nNass?,Ja\nTrocken?,no\n", yes_no=["ja", "nein"])
    assert [(x.kind, x.options[x.gold]) for x in items] == [("yes_no", "ja"), ("yes_no", "nein")]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            "Wet?,sea,sand,sky,A\n\nDry?,ash,ash,tea,C",
            "row 1 (line 4 of the sheet): a choice is repeated (1 of 2",
        ),
        ("So, wet?,sea,sand,A\nDry?,ash,sea,tea,A", "row 0 (line 2 of the sheet): if the comma"),
        (
            "Wet?,sea,ink,ash,A\nWet?,ink,sea,ash,A",
            "rows 0, 1 (lines 2, 3 of the sheet): the same question has",
        ),
        ("Wet?,(A)sea,(B)ink,(C)ash,A", "the letter before each choice"),
    ],
)
def test_what_is_doubtful_is_kept_with_a_warning(load, capsys, rows, said):
    assert len(load(f"question,A,B,C,answer\n{rows}")) == len(list(filter(None, rows.splitlines())))
    assert said in capsys.readouterr().err


def test_six_columns_without_a_header_are_read_as_mmlu(load):
    assert answers(load("Wet?,ash,sea,clay,dust,B")) == [({"ash", "sea", "clay", "dust"}, "sea")]


def test_answers_beside_the_questions_are_pointed_out_and_counted_as_their_publisher_does(
    load, tmp_path, capsys
):
    (tmp_path / "q-labels.lst").write_text("1\n")
    rows = [{"question": "Wet?", "answerA": "sea", "answerB": "sand"}]
    assert load(rows)[0].gold is None and "q-labels.lst, name it in `answers`" in capsys.readouterr().err
    assert answers(load(rows, answers=tmp_path / "q-labels.lst")) == WET


@pytest.mark.parametrize(
    ("texts", "prompt"),
    [
        (["Question: Wet?\nAnswer:", "Dry?"], "Question: Wet?\nAnswer:"),
        (["Q: Wet? A:", "Dry?"], "Q: Wet? A:"),
        (["Wet?\nAnswer:", "Dry?"], "Wet?\nAnswer:"),
        (["Question: Wet?", "Dry?"], "Question: Wet?\nAnswer:"),
        (["Frage: Nass?\nAntwort:", "Frage: Warm?\nAntwort:"], "Frage: Nass?\nAntwort:"),
        (["It rains. Therefore:", "Dry?"], "Question: It rains. Therefore:\nAnswer:"),
        (["Pick the wet answer:", "Pick the dry answer:"], "Question: Pick the wet answer:\nAnswer:"),
        (["A source of vitamin A:"], "Question: A source of vitamin A:\nAnswer:"),
    ],
)
def test_a_finished_prompt_is_not_framed_again(load, texts, prompt):
    assert load([{"question": text, "choices": ["sea", "sand"]} for text in texts])[0].prompt == prompt


@pytest.mark.parametrize("query", ["Question: Wet?\nAnswer:", "She swam in the"])
def test_llm_foundrys_queries_are_scored_as_written(load, query):
    (item,) = load([{"query": query, "choices": ["sea", "sand"], "gold": 0}])
    assert item.choices[item.gold] == (query, " sea")


@pytest.mark.parametrize("name", ["q.txt", "q.csv", "q.json"])
def test_json_is_read_whatever_the_suffix(load, name):
    record = json.dumps({"question": "Wet, or not?", "options": ["sea", "sand"], "answer": "A"})
    for text, count in [(record, 1), (f"{record}\n{record}\n", 2), (f"[\n{record}\n]", 1)]:
        assert answers(load(text, name)) == WET * count


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        (list, {}),
        (lambda letters: str(list(letters)), {}),
        (list, {"columns": {"answer": "answer.0"}}),
        (lambda letters: [{"is": x} for x in letters], {"columns": {"answer": "answer.0.is"}}),
    ],
)
def test_a_list_of_one_answer_is_that_answer_and_several_are_refused(load, cell, settings):
    rows = [{"question": "Wet?", "choices": ["sand", "sea"], "answer": cell(x)} for x in ("b", "ab")]
    assert answers(load(rows[:1], **settings)) == WET
    with pytest.raises(UserError, match="1 bad row:\n  row 1: it has several right answers"):
        load(rows, **settings)


def test_the_first_of_a_list_of_choices_can_be_named_as_the_answer(load):
    rows = [{"question": "Wet?", "choices": ["sea", "sand"]}]
    assert answers(load(rows, columns={"choices": "choices", "answer": "choices.0"})) == WET


def test_a_category_or_a_group_has_one_spelling(load):
    names = ["Café life", "cafe\u0301  LIFE", "café_life", "Cafés"]
    items = load([{"question": "Wet?", "A": "x", "B": "y", "category": x, "group": x} for x in names])
    assert [x.category for x in items] == [x.group for x in items] == ["Café life"] * 3 + ["Cafés"]


def test_the_advice_on_a_missing_column_works(load):
    text = "My quiz\nNr,Die Frage,A,B,answer\n1,Was ist nass?,sea,sand,A\n"
    with pytest.raises(
        UserError, match=r'are: Nr, Die Frage, A, B, answer.*`columns: {question: "Die Frage"}`'
    ):
        load(text)
    assert answers(load(text, columns={"question": "Die Frage"})) == WET


def test_choices_that_a_tokenizer_cannot_tell_apart_are_counted_as_ties(capsys):
    try:
        model = senselens.load_model("bert-base-uncased")
    except UserError as error:
        pytest.skip(str(error))
    rows = [
        {"question": "Which is it?", "choices": pair, "answer": "A"} for pair in (["May", "may"], ["🌧", "🌵"])
    ]
    senselens.score(model, senselens.load_task(rows))
    assert "2 of 2 items are exact ties" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "files", "labels"),
    [
        ("arc-challenge", "arc/ARC-Challenge-Test.jsonl", None),
        ("arc-easy", "arc/ARC-Easy-Test.jsonl", None),
        ("commonsenseqa", "commonsenseqa/dev_rand_split.jsonl", None),
        ("socialiqa", "socialiqa/dev.jsonl", "socialiqa/dev-labels.lst"),
        ("mmlu", "mmlu/test/*.csv", None),
    ],
)
def test_a_benchmarks_files_give_its_choices_and_answers(shared, task, files, labels):
    data = shared / "data"
    as_users_file = senselens.load_task(data / files, answers=labels and data / labels).items
    built_in = senselens.load_task(task, data_dir=data).items
    assert [(x.options, x.gold) for x in as_users_file] == [
        (tuple(map(str.strip, x.options)), x.gold) for x in built_in
    ]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["", "", "a", "b"])), min_size=4, max_size=30),
    st.integers(0, 99),
)
def test_no_group_is_ever_on_both_sides_of_a_split(drawn, seed):
    drawn = [(6, ""), (7, ""), *drawn]
    items = [
        Item(
            row,
            "{context} {question}",
            {"context": f"Story {story}", "question": f"{row}?"},
            ("x", "y"),
            0,
            group=group,
        )
        for row, (story, group) in enumerate(drawn)
    ]
    for sides in (halve(items, seed), divide(items, Recipe(**recipe_settings("quick", {})), seed)):
        first, second = ({item.group or item.fields["context"] for item in side} for side in sides)
        assert first and second and not first & second


def test_passages_that_a_training_file_shares_are_counted(tmp_path):
    for name, stories in {"a": "XXYZ", "b": "XW"}.items():
        rows = (f"{story},{name} {n}?,x,y,A\n" for n, story in enumerate(stories))
        (tmp_path / f"{name}.csv").write_text("context,question,A,B,answer\n" + "".join(rows))
    spec = senselens.load_task(tmp_path / "a.csv", train=tmp_path / "b.csv").spec
    assert load_part(spec, "train").warnings[0].startswith("2 of 4 evaluation items share a passage")


def test_a_dry_run_names_the_faults_and_warnings_of_every_file_and_little_else(tmp_path):
    def dry_run(*tasks):
        (tmp_path / "config.yaml").write_text(f"{{models: tiny-neo, tasks: [{', '.join(tasks)}]}}")
        done = subprocess.run([SENSELENS, "run", "-n"], cwd=tmp_path, capture_output=True, text=True)
        assert len((done.stdout + done.stderr).splitlines()) < 10
        return done.returncode, done.stdout + done.stderr

    for name, rows in {
        "q": "Wet?,x,x,A\n",
        "bad1": "Wet?,x,y,A\n,x,y,B\n",
        "bad2": "Dry?,x,,A\n" * 40,
    }.items():
        (tmp_path / f"{name}.csv").write_text(f"question,A,B,answer\n{rows}")
    status, said = dry_run("{name: q, eval: q.csv}")
    assert (
        status == 0
        and "row 0 (line 2 of the sheet): a choice is repeated" in said
        and "1 score_items" in said
    )
    status, said = dry_run("{name: t, eval: q.csv, template: '{questoin}'}", "{name: b, eval: bad*.csv}")
    assert status == 1 and "questoin" in said and "row 1 (line 3 of the sheet): it has no question" in said
    assert f"rows {', '.join(map(str, range(2, 42)))} (lines 2, 3," in said


def test_score_overwrites_only_a_scores_file(tmp_path):
    arguments = ["score", "--model", "tiny-neo", "--task", "starter-choice", "--limit", "1", "--out"]
    (tmp_path / "q.csv").write_text("question,A,B\n")
    assert "not a scores file" in CliRunner().invoke(cli.app, [*arguments, str(tmp_path / "q.csv")]).output
    assert (tmp_path / "q.csv").read_text() == "question,A,B\n"
    assert [CliRunner().invoke(cli.app, [*arguments, str(tmp_path / "s.csv")]).exit_code for _ in "12"] == [
        0,
        0,
    ]


def test_numbers_in_an_object_are_scores_only_where_nothing_else_gives_the_answer(load):
    row = {"question": "2 + 3?", "opts": {"opt1": "1", "opt2": "5"}, "answer": "5"}
    assert answers(load([row], columns={"choices": "opts"}, labels="text")) == [({"1", "5"}, "5")]
    assert answers(load([{"input": "1 + 1?", "target_scores": {"3": 0, "2": 1}}])) == [({"2", "3"}, "2")]


@pytest.mark.parametrize("wrong", ["dog, cow", "dog|cow"])
def test_several_wrong_answers_in_one_text_are_refused(load, wrong):
    with pytest.raises(UserError):
        load([{"question": "Which purrs?", "correct_answer": "cat", "incorrect_answers": wrong}])


STORIES = [
    {"story": f"Story {n // 5}.", "question": f"Is {n} odd?", "A": "yes", "B": "no", "answer": "BA"[n % 2]}
    for n in range(20)
]


def test_a_passage_under_another_name_stays_on_one_side():
    task = senselens.load_task(STORIES, template="{story}\n{question}", shots=10)
    shown = {shot.question.partition("\n")[0] for item in task.items for shot in item.shots}
    assert shown and shown.isdisjoint(item.fields["story"] for item in task.items)


def test_a_constant_group_and_a_list_of_subjects_are_skipped_and_a_large_group_gets_a_word(load, capsys):
    rows = [row | {"group": "control", "subject": ["a", "b"]} for row in STORIES]
    assert {(x.group, x.category) for x in load(rows, columns={"context": None})} == {("", "")}
    load([row | {"group": "ab"[n > 2]} for n, row in enumerate(STORIES)], columns={"context": None})
    assert "17 of 20 items are one group" in capsys.readouterr().err


def test_with_letters_a_templates_own_cue_follows_the_options(load):
    (item,) = load(
        "question,A,B,answer\nNass?,Meer,Sand,A", template="Frage: {question}\nAntwort:", format="letters"
    )
    assert item.choices[0] == ("Frage: Nass?\nA. Meer\nB. Sand\nAntwort:", " A")
