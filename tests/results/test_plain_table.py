"""Tables with the columns task, item and value, through `senselens compare`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats

from stored_study import compare, run_study

pytest_plugins = ["browser"]
RIGHT = np.random.default_rng(0).random(200) < 0.7
SCORES = np.random.default_rng(1).integers(2, 9, 200)


@pytest.fixture(autouse=True)
def study_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(values, **more):
    return pd.DataFrame(
        {"task": "code", "item": [f"q{n}" for n in range(len(values))], "value": values} | more
    )


def save(path, *tables):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.concat(tables).to_csv(path, index=False)
    return path


def test_a_planted_loss_fails_the_gate_with_mcnemars_p():
    broken = RIGHT & (np.arange(200) >= 20)
    save("old.csv", table(RIGHT.astype(int)))
    save("new.csv", table(broken.astype(int))[::-1])
    (line,) = compare("old.csv", "new.csv", "--fail-if-worse", status=3).changes[:1].itertuples()
    count = RIGHT[:20].sum()
    assert (line.verdict, line.broken, line.fixed) == ("worse", count, 0)
    assert line.p == pytest.approx(stats.binomtest(0, int(count)).pvalue)
    compare("new.csv", "old.csv", "--fail-if-worse")


def test_samples_give_their_mean_and_pass_at_k_with_intervals_over_items():
    samples = [table([int(sample < 3)] * 40) for sample in range(10)]
    figures = compare(save("a.csv", *samples)).accuracy.set_index("metric")
    assert figures.loc[["acc", "pass@1", "pass@5"], "value"].tolist() == pytest.approx([0.3, 0.3, 0.916667])
    assert (figures["n"] == 40).all()
    once, ten_times = (compare(save("b.csv", *[table(RIGHT)] * count)).summary.iloc[0] for count in (1, 10))
    assert (once["low"], once["high"]) == (ten_times["low"], ten_times["high"])


def test_pass_at_k_can_be_the_metric_of_the_verdict():
    save("old.csv", *(table([int(sample < 2)] * 40) for sample in range(4)))
    save("new.csv", *[table([1, 0] * 20)] * 4)
    assert compare("old.csv", "new.csv").changes["difference"].eq(0).all()
    (line,) = compare("old.csv", "new.csv", "--metric", "pass@4").changes[:1].itertuples()
    assert (line.metric, line.difference, line.verdict) == ("pass@4", -0.5, "worse")


def test_a_metric_gets_a_verdict_only_with_its_direction():
    new = SCORES + np.arange(200) % 2
    save("old.csv", table(SCORES, metric="judge")), save("new.csv", table(new, metric="judge"))
    found = compare("old.csv", "new.csv", "--fail-if-worse", status=4)
    assert found.changes.empty and "--higher-is-better judge" in found.text
    for flag, verdict in (("--higher-is-better", "better"), ("--lower-is-better", "worse")):
        (line,) = compare("old.csv", "new.csv", flag, "judge").changes.itertuples()
        assert (line.verdict, line.difference) == (verdict, pytest.approx(0.5))
        assert line.low == pytest.approx(stats.ttest_rel(new, SCORES).confidence_interval().low, abs=0.002)
    in_config = run_study(models=["old.csv", "new.csv"], accuracy={"higher_is_better": {"judge": False}})
    assert in_config.changes["verdict"].tolist() == ["worse"]


def test_steps_make_a_series_whose_break_is_found():
    noise = np.random.default_rng(2).normal(0, 0.01, (12, 200))
    losses = [3 - 0.01 * at + noise[at] + (at >= 8) for at in range(12)]
    save("run.csv", *(table(x, step=100 * at, metric="loss") for at, x in enumerate(losses, start=1)))
    assert "at step 900" in compare("run.csv", "--fail-if-worse", status=3).text


def test_a_pattern_is_seeds():
    for seed in range(3):
        for name, share in (("old", 0.5), ("new", 0.8)):
            save(f"{name}-s{seed}.csv", table(np.random.default_rng(seed).random(200) < share))
    line = compare("old-s*.csv", "new-s*.csv").changes.query("model == 'new'").iloc[0]
    assert (line["reference"], line["noise"], line["verdict"]) == ("old", "seeds", "better")


def as_in_germany(path, rows):
    Path(path).write_text(
        "My results\n\n" + rows.rename(columns=str.title).to_csv(sep=";", decimal=",", index=False)
    )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", as_in_germany),
        ("a.parquet", lambda path, rows: rows.to_parquet(path)),
        ("a.jsonl", lambda path, rows: rows.to_json(path, orient="records", lines=True)),
    ],
)
@pytest.mark.parametrize("is_in_folder", [False, True])
def test_other_ways_to_save_a_table_give_the_same(name, write, is_in_folder):
    Path("logs").mkdir()
    write(f"logs/{name}", table(SCORES / 8))
    figures = compare("logs" if is_in_folder else f"logs/{name}").summary.iloc[0]
    assert (figures["value"], figures["n"]) == (pytest.approx(SCORES.mean() / 8), 200)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table([1, "good"]), "'good' is no number"),
        (table([1, "1,234"]), "may mark thousands"),
        (table([1, 0], seed=[1, 2]), "several values in the column 'seed'"),
        (table([1, 0]).drop(columns="item"), "no column 'item'"),
        (table([1, 0], task=["Code", "code"]), "Spell them alike"),
        (table([1, 0], metric=["score", "score."]), "Spell them alike"),
    ],
)
def test_what_is_unclear_is_refused(rows, message):
    assert message in compare(save("a.csv", rows), status=1)


def test_marks_of_thousands_and_unseen_differences_in_names():
    rows = table(["1,050.50", "1.000,25", "2\u00a0000,75"], metric=["my loss", "My\u00a0loss", "my  loss"])
    figures = compare(save("a.csv", rows)).summary.iloc[0]
    assert (figures["value"], figures["n"]) == (1350.5, 3)


def test_rows_without_a_value_are_counted():
    found = compare(save("a.csv", table([1, 0, None, 1])))
    assert found.summary["n"][0] == 3 and "1 of its rows have no value" in found.page


def test_one_name_for_other_questions_makes_no_pair():
    for name in ("old", "new"):
        save(f"{name}.csv", table(RIGHT, question=[f"{name} {n}" for n in range(200)]))
    assert compare("old.csv", "new.csv").changes.empty


def test_the_report_shows_prompts_and_answers_as_text(page):
    prompt, answer = "<b>Add</b> 2 and 2.", "<script>document.title = 'run'</script>"
    compare(save("a.csv", table([0], prompt=prompt, answer=answer, target="4")))
    page.goto(Path("results/report.html").absolute().as_uri())
    listed = page.locator("#questions")
    expect(listed).to_contain_text(prompt), expect(listed).to_contain_text(answer)
    assert page.title() == "senselens report"


def test_a_studys_results_are_not_replaced():
    Path("results/scores").mkdir(parents=True)
    assert "--directory" in compare(save("a.csv", table(RIGHT)), status=1)
    assert not Path("results/report.html").exists()
    Path("other").mkdir()
    with pytest.raises(FileNotFoundError):  # The helper looks in results/.
        compare("a.csv", "--directory", "other")
    assert Path("other/results/report.html").exists()
