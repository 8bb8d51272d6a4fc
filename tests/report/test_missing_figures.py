"""A run that has diverged says so first, and no other finding calls an earlier checkpoint its last."""

import numpy as np
import pandas as pd
import pytest

from stored_study import compare


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def losses(task="text", domains=("code", "news", "web"), count=40, seed=0):
    """Return the table of a run that improves steadily until step 1,600."""
    draw = np.random.default_rng(seed)
    lines = [
        (step, domain, f"{domain}{n}", 1.5 - step / 5000 + draw.normal(0, 0.01))
        for step in range(100, 1700, 100)
        for domain in domains
        for n in range(count)
    ]
    table = pd.DataFrame(lines, columns=["step", "category", "item", "value"])
    return table.assign(task=task, metric="bits_per_byte")


def findings(table, nan_where="step < 0"):
    table.assign(value=table["value"].mask(table.eval(nan_where))).to_csv("run.csv", index=False)
    return compare("run.csv").json["findings"]


@pytest.mark.parametrize(
    ("nan_where", "start"),
    [
        ("step > 1400", "run has no figure after step 1,400."),
        (
            "category == 'code' and (step > 1500 or step == 500)",
            "run has no figure on the category code of text after step 1,500.",
        ),
        ("step > 100", "run has no figure after step 100."),
        (
            "step > 1400 and category == 'code'",
            "run has no figure on the category code of text after step 1,400.",
        ),
        ("step > 1400 and index % 10 > 0", "run has no figure after step 1,400."),
    ],
)
def test_a_diverged_run_does_not_lead_with_its_earlier_gains(nan_where, start):
    assert findings(losses(), nan_where)[0].startswith(start)


def test_it_gets_its_finding_with_few_items_too():
    table = losses(domains=["web"], count=6).query("step < 400")
    assert findings(table, "step == 300")[0].startswith("run has no figure after step 200.")


@pytest.mark.parametrize("nan_where", ["step > 1400", "step > 1400 and task == 'code'"])
def test_the_trend_and_the_best_checkpoint_name_the_step_at_which_they_end(nan_where):
    table = pd.concat([losses("code", ["a"]), losses("web", ["a"], seed=1)], ignore_index=True)
    text = " ".join(findings(table, nan_where))
    assert "still improves, going by its figures up to step 1,400" in text
    assert "best at step 1,400" in text and "last checkpoint" not in text


def test_a_task_that_is_scored_less_often_has_not_ended():
    table = pd.concat([losses("code", ["a"]).query("step % 400 == 100"), losses("web", ["a"], seed=1)])
    assert "may have diverged" not in " ".join(findings(table))
    overdue = findings(table.reset_index(), "task == 'code' and step > 1000")
    assert overdue[0].startswith("run has no figure on code after step 900.")


def test_a_task_that_is_scored_less_often_than_at_first_has_not_ended():
    table = pd.concat(
        [losses("code", ["a"]).query("step < 500 or step % 400 == 0"), losses("web", ["a"], seed=1)]
    )
    assert "may have diverged" not in " ".join(findings(table.query("step < 1500")))
    once_so_far = table.query("step < 800 and (task == 'web' or step == 400)")
    assert "may have diverged" not in " ".join(findings(once_so_far))


def test_no_seed_is_left_out_for_being_further_than_another():
    for seed, name in enumerate(["old-s0", "old-s1", "new-s0", "new-s1"]):
        table = pd.concat(
            [losses("t", ["a"], seed=seed).query("step in [100, 800]"), losses("u", ["a"], seed=seed)]
        )
        table[table["step"] <= (1000 if name == "new-s1" else 1600)].to_csv(f"{name}.csv", index=False)
    assert "its other seeds" not in str(compare("old-s*", "new-s*").json["not_compared"])


def test_items_that_have_another_metric_are_not_missing():
    for name, right in {"old": 60, "new": 20}.items():
        metrics = ["acc"] * 80 + ["f1"] * 60 + ["rouge"] * 60
        columns = {
            "task": "t",
            "item": range(200),
            "metric": metrics,
            "value": [int(n < right) for n in range(200)],
        }
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)
    assert compare("old.csv", "new.csv").json["findings"][0].startswith("new is worse than old on t")


def test_one_larger_evaluation_makes_no_other_incomplete():
    table = losses(domains=["web"], count=100)
    table = table[(table["step"] == 800) | (table.index % 100 < 40)]
    assert "may have diverged" not in " ".join(findings(table))


def test_a_break_before_the_end_of_the_figures_is_not_told_as_of_now():
    table = losses()
    table.loc[table["step"] >= 1000, "value"] += 1
    text = " ".join(findings(table, "step > 1400"))
    assert "At step 1,400, it is 0.9" in text and " now" not in text


@pytest.mark.parametrize(("last_step", "words"), [(1400, "after step 1,400"), (0, "at any checkpoint")])
def test_a_diverged_seed_comes_before_the_verdict_on_its_group(last_step, words):
    for seed, name in enumerate(["old-s0", "old-s1", "new-s0", "new-s1"]):
        table = losses(domains=["web"], seed=seed)
        table.loc[(table["step"] > last_step) & (name == "new-s1"), "value"] = np.nan
        table.to_csv(f"{name}.csv", index=False)
    first, *others = compare("old-s*", "new-s*").json["findings"]
    assert first.startswith(f"The seed new.s1 has no figure {words}.") and others


def test_a_broken_domain_is_not_also_a_spike_of_its_task_but_another_spike_is_named():
    table = losses()
    table.loc[table.eval("category == 'code' and step >= 1100"), "value"] += 0.2
    finding = findings(table)[0]
    assert finding.startswith("run broke at step 1,100 on the category code") and "a spike" not in finding
    table.loc[table["step"] == 500, "value"] += 1
    assert "a spike at step 500" in findings(table)[0]


def test_the_gate_cannot_judge_a_checkpoint_that_has_values_on_few_items():
    findings(losses(), "step > 1400 and index % 10 > 0")
    assert "run@1600" in " ".join(compare("run.csv").json["not_judged"])


@pytest.mark.parametrize("diverged", [["new-s1"], ["new-s0", "new-s1", "new-s2"]])
def test_seeds_that_lose_one_task_early_do_not_turn_the_verdict_on_their_group(diverged):
    """The new way is better until step 400, and worse from then on."""
    for seed, name in enumerate(f"{way}-s{number}" for way in ("old", "new") for number in range(3)):
        table = pd.concat([losses(task, ["a"], seed=seed) for task in "tuv"], ignore_index=True)
        level = 0.6 + name.startswith("new") * np.where(table["step"] > 400, -0.2, 0.2)
        is_right = np.random.default_rng(seed).random(len(table)) < level
        table = table.assign(value=is_right.astype(float), metric="acc").drop(columns="category")
        table.loc[table.eval("task == 't' and step > 300") & (name in diverged), "value"] = np.nan
        table.to_csv(f"{name}.csv", index=False)
    summary = compare("old-s*", "new-s*").json
    (verdict,) = (text for text in summary["findings"] if "than old" in text)
    assert verdict.startswith("new is worse than old")
    assert "better" not in verdict
    assert ("This leaves out t, whose figures end early." in verdict) == (len(diverged) == 3)
    assert ("counts by its other seeds" in str(summary["not_compared"])) == (len(diverged) == 1)


@pytest.mark.parametrize(
    ("nan_where", "last_step"), [("step > 500 and step != 1100", "1,100"), ("step != 900", "900")]
)
def test_a_failed_evaluation_ends_a_curve_however_rare_its_figures_were(nan_where, last_step):
    table = pd.concat([losses("code", ["a"]), losses("web", ["a"], seed=1)], ignore_index=True)
    first = findings(table, f"task == 'code' and {nan_where}")[0]
    assert first.startswith(f"run has no figure on code after step {last_step}.")


def verdict_on_groups(change, nan_where, diverged=("new-s0", "new-s1", "new-s2")):
    """Return the finding on three new seeds, whose losses differ by `change`, against three old ones."""
    for seed, name in enumerate(f"{way}-s{number}" for way in ("old", "new") for number in range(3)):
        table = pd.concat([losses("t", seed=seed), losses("u", ["a"], seed=10 + seed)], ignore_index=True)
        table["value"] += table.eval(change) * name.startswith("new")
        table.loc[table.eval(nan_where) & (name in diverged), "value"] = np.nan
        table.to_csv(f"{name}.csv", index=False)
    (verdict,) = (text for text in compare("old-s*", "new-s*").json["findings"] if " old" in text[:30])
    return verdict


def test_a_seed_that_diverges_on_all_tasks_does_not_pull_its_group_back():
    verdict = verdict_on_groups("(step - 600) / 5000", "step > 300", ["new-s0"])
    assert verdict.startswith("new is worse than old") and "step 300" not in verdict


@pytest.mark.parametrize(
    ("part", "words"), [("task == 't'", "t"), ("category == 'code'", "the category code of t")]
)
def test_an_early_gain_is_left_out_and_an_early_loss_is_told_with_its_step(part, words):
    gain = verdict_on_groups(f"-0.5 * ({part})", f"{part} and step > 300")
    assert gain.startswith("new is as good as old") and f"This leaves out {words}, whose figures end" in gain
    loss = verdict_on_groups(f"0.5 * ({part})", f"{part} and step > 300")
    assert loss.startswith("new is worse than old") and f"On {words}, it goes by step 300." in loss


def test_a_second_metric_does_not_make_up_for_missing_values():
    for name, with_value in {"old": 200, "new": 30}.items():
        accuracy = [n % 2 if n < with_value else np.nan for n in range(200)]
        columns = {"item": [*range(200)] * 2, "metric": np.repeat(["acc", "f1"], 200)}
        pd.DataFrame(columns).assign(task="t", value=accuracy + [0.5] * 200).to_csv(
            f"{name}.csv", index=False
        )
    results = compare("old.csv", "new.csv")
    assert "only 30 of its 200 items have a value for acc" in results.printed and results.changes.empty
