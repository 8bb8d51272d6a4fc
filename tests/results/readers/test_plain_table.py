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
    assert figures.loc[["value", "pass@1", "pass@5"], "value"].tolist() == pytest.approx([0.3, 0.3, 0.916667])
    assert (figures["n"] == 40).all()
    once, ten_times = (compare(save("b.csv", *[table(RIGHT)] * count)).summary.iloc[0] for count in (1, 10))
    assert (once["low"], once["high"]) == (ten_times["low"], ten_times["high"])


def test_the_interval_of_a_mean_over_samples_is_students_over_the_items():
    right = np.random.default_rng(3).random((10, 400)) < np.linspace(0.4, 0.8, 400)
    compared = compare(save("a.csv", *map(table, right)), "--metric", "pass@6")
    figures, expected = compared.accuracy.set_index("metric"), stats.ttest_1samp(right.mean(0), 0)
    assert figures.loc["value", ["low", "high"]].tolist() == pytest.approx(
        expected.confidence_interval(), abs=0.001
    )
    assert compared.summary["metric"][0] == "pass@6"


def test_fractions_are_not_compared_with_percentages():
    save("old.csv", table(SCORES / 10, metric="f1")), save("new.csv", table(SCORES * 10, metric="f1"))
    assert "Give both on one scale" in compare("old.csv", "new.csv", status=1)


def test_pass_at_k_can_be_the_metric_of_the_verdict():
    save("old.csv", *(table([int(sample < 2)] * 40) for sample in range(4)))
    save("new.csv", *[table([1, 0] * 20)] * 4)
    assert compare("old.csv", "new.csv").changes["difference"].eq(0).all()
    (line,) = compare("old.csv", "new.csv", "--metric", "pass@4").changes[:1].itertuples()
    assert (line.metric, line.difference, line.verdict) == ("pass@4", -0.5, "worse")


def test_a_metric_gets_a_verdict_only_with_its_direction():
    new = SCORES + np.arange(200) % 2
    save("old.csv", table(SCORES, metric="judge")), save("new.csv", table(new, metric="judge"))
    compared = compare("old.csv", "new.csv", "--fail-if-worse", status=4)
    assert compared.changes.empty and "--higher-is-better judge" in compared.text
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
    write(f"logs/{name}", table(SCORES / 8, metric="f1"))
    figures = compare("logs" if is_in_folder else f"logs/{name}").summary.iloc[0]
    assert (figures["value"], figures["n"]) == (pytest.approx(SCORES.mean() / 8), 200)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table([1, "good"]), "'good' is not a number"),
        (table([1, "1,234"]), "may mark thousands"),
        (table([1, 0, 1, 1], item=[1, 2, 1, 2], subset=[*"eedd"]), "several values in the column 'subset'"),
        (table(["950,5", "1.200"]), "may mark thousands"),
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


def test_a_column_with_its_own_value_in_each_sample_is_passed_over():
    rows = table([1, 0, 1, 1], item=[1, 2, 1, 2], seconds=[0.1, 0.2, 0.3, 0.4])
    assert compare(save("a.csv", rows)).summary["value"][0] == 0.75


def test_unnamed_values_that_are_not_0_or_1_have_no_direction():
    for step, loss in ((100, 1.2), (200, 0.9), (300, 0.6)):
        save(f"run/step-{step}.csv", table(loss + SCORES / 100))
    assert compare("run").changes.empty
    assert set(compare("run", "--lower-is-better", "value").changes["verdict"]) == {"better"}


def test_a_task_goes_by_its_accuracy_or_by_a_metric_that_it_has():
    for name, right in (("old", RIGHT), ("new", RIGHT & False)):
        save(f"{name}.csv", table(SCORES, metric="loss"), table(right, metric="acc"))
    compare("old.csv", "new.csv", "--fail-if-worse", status=3)
    assert "No result has a value of 'acc_norm'" in compare("old.csv", "--metric", "acc_norm", status=1)


def test_pass_at_k_of_several_metrics_is_named():
    rows = [table(RIGHT, metric="pass"), table(~RIGHT, metric="correct")] * 2
    metrics = set(compare(save("a.csv", *rows)).accuracy["metric"])
    assert {"pass,pass@2", "correct,pass@2"} <= metrics and "pass@2" not in metrics


def test_a_rate_for_which_lower_is_better_gets_the_exact_test():
    for name, count in (("old", 0), ("new", 4)):
        save(f"{name}.csv", table(np.arange(100) < count, metric="toxic"))
    compared = compare("old.csv", "new.csv", "--lower-is-better", "toxic", "--fail-if-worse")
    assert compared.changes["p"][0] == 0.125 and compared.summary["high"][0] > 0.03


def test_groups_count_whichever_side_gives_them():
    save("old.csv", table(RIGHT))
    save("new.csv", table(RIGHT & (np.arange(200) >= 40), group=np.arange(200) // 20))
    forth, back = (
        compare(*paths).changes["p"][0] for paths in (("old.csv", "new.csv"), ("new.csv", "old.csv"))
    )
    assert forth == back > 0.05


def test_other_right_answers_are_said():
    for name in ("old", "new"):
        save(f"{name}.csv", table(RIGHT, target=name))
    assert "the right answers of 200 of the 200 items differ" in compare("old.csv", "new.csv").text


def test_seeds_without_common_items_are_refused():
    for seed in range(2):
        save(f"new-s{seed}.csv", table([1, 0], item=[f"a{seed}", f"b{seed}"]))
    assert "no item of code in common" in compare("new-s*.csv", status=1)


def test_models_tokens_and_names_that_are_no_steps():
    save("logs/20250101/final_scores.csv", table(RIGHT))
    save("logs/20250301/other.csv", table(RIGHT, task="math"))
    assert set(compare("logs").summary["model"]) == {"logs"}
    save("a.csv", *(table(RIGHT, model=x, step=step, tokens=step * 8) for x in "xy" for step in (1, 2)))
    summary = compare("a.csv").summary.query("task == 'code'").set_index("model")
    assert summary["tokens"].to_dict() == {"a.x@1": 8, "a.x@2": 16, "a.y@1": 8, "a.y@2": 16}


def test_rows_without_a_value_are_counted():
    compared = compare(save("a.csv", table([1, 0, None, 1])))
    assert compared.summary["n"][0] == 3 and "1 of its rows have no value" in compared.page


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


def test_the_report_says_who_is_right_where_a_table_has_no_answers(page):
    compare(save("a.csv", table([0])))
    page.goto(Path("results/report.html").absolute().as_uri())
    expect(page.locator("#questions article")).to_contain_text("a is wrong.")


def test_an_average_over_some_tasks_says_so():
    save("old.csv", table(RIGHT), table(RIGHT, task="math"))
    save("new.csv", table(RIGHT))
    assert "The average leaves out math," in compare("old.csv", "new.csv").printed


def test_a_studys_results_are_not_replaced():
    Path("results/scores").mkdir(parents=True)
    assert "--directory" in compare(save("a.csv", table(RIGHT)), status=1)
    assert not Path("results/report.html").exists()
    Path("other").mkdir()
    with pytest.raises(FileNotFoundError):  # The helper looks in results/.
        compare("a.csv", "--directory", "other")
    assert Path("other/results/report.html").exists()
