"""What the tables and the report say about a gain, on planted scores and in a whole study."""

import shutil

import pytest

import senselens
from planted_study import Planted
from senselens.files import read_csv
from senselens.results.manifest import TaskRole
from senselens.stages import STAGES
from senselens.stages.finetune.validation import held_out_verdict
from senselens.study.build import build_study
from senselens.workflow.read_config import read_config
from small_study import make_study, snakemake


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


def summary_of(study):
    return " ".join((study.root / "summary.txt").read_text().split())


def edit_scores(study, model, change):
    path = study.root / f"scores/t/{model}/k0.csv"
    change(read_csv(path)).to_csv(path, index=False)


def test_a_gain_over_acc_can_be_a_loss_against_the_headline_metric(study):
    study.scores("t", "m", [])
    edit_scores(study, "m", lambda x: x.assign(score=x.score - 1, scored_chars=1 + 9 * x.gold * (x.row < 80)))
    edit_scores(study, study.tuned("t", "m", range(60)), lambda x: x.drop(columns="scored_chars"))
    study.roles = {"t": TaskRole("acc_norm")}
    page = study.report("finetune")
    (run,) = read_csv(study.tables("finetune")["finetune"]).itertuples()
    assert (run.base_accuracy, run.difference, run.p) == pytest.approx((0.8, -0.2, 2 * 0.5**20))
    assert "from 80.0% (acc_norm) to 60.0%" in page.findings[0]
    assert "Try recipe: auto" in page.findings[1] and "recipe: auto" in summary_of(study)


def test_a_model_that_does_as_well_without_the_question_is_named(study):
    study.scores("t", "m", range(30))
    edit_scores(
        study, study.tuned("t", "m", range(75)), lambda x: x.assign(option_alone=x.gold * (x.row < 72))
    )
    page = study.report("finetune")
    assert "With the choices alone it gets 79.0%" in page.findings[0] and "79.0" in page.rows("finetune")[0]


def test_the_choices_alone_go_by_the_same_metric_as_the_gain(study):
    def right_only_per_character(x):
        lengths = 1 + 9 * x.gold
        return x.assign(
            score=-1 - x.gold, option_alone=-1 - x.gold, scored_chars=lengths, option_chars=lengths
        )

    study.scores("t", "m", range(30))
    edit_scores(study, study.tuned("t", "m", []), right_only_per_character)
    study.roles = {"t": TaskRole("acc_norm")}
    study.report("finetune")
    (run,) = read_csv(study.tables("finetune")["finetune"]).itertuples()
    assert (run.metric, run.accuracy, run.choices_alone) == ("acc_norm", 1, 1)


def test_a_masked_model_that_got_a_head_is_not_called_a_language_model(study):
    study.task("other")
    for task in ("t", "other"):
        study.scores(task, "m", range(80))
    training = {"settings": {"objective": "blend"}, "best_step": 0}
    study.scores("other", study.tuned("t", "m", range(25), "auto", also_on=("other",), training=training), [])
    page = study.report("finetune")
    assert "training added nothing" in page.findings[0]
    assert read_csv(study.tables("finetune")["transfer"])["value"].isna().all()
    assert any("Left out of" in row[2] and row[1] == "other" for row in page.rows("notes"))


def test_the_terminal_names_a_loss_among_many_gains(study):
    study.scores("t", "m", range(50))
    for seed, right in enumerate([90, 90, 90, 90, 90, 10]):
        study.tuned("t", "m", range(right), seed=seed)
    study.report("finetune")
    summary = summary_of(study)
    assert "from 50.0% to 10.0%: worse" in summary and "2 more fine-tunes" in summary


@pytest.mark.parametrize(("frozen", "verdict"), [(10, "better"), (50, "may be noise"), (30, "better")])
def test_training_is_credited_only_with_what_rescoring_does_not_give(study, frozen, verdict):
    study.scores("t", "m", range(17))
    study.scores("t", "control", range(frozen))
    control = read_csv(study.root / "scores/t/control/k0.csv")
    study.result(f"frozen/t/{study.tuned('t', 'm', range(47), 'auto')}.csv", "t", control)
    page = study.report("finetune")
    (run,) = read_csv(study.tables("finetune")["finetune"]).itertuples()
    assert (run.difference, run.gain_difference) == pytest.approx((0.3, 0.47 - max(0.17, frozen / 100)))
    assert verdict in page.findings[0] and ("frozen model" in page.findings[0]) == (frozen > 17)


def test_few_held_out_items_are_never_at_chance(study):
    study.scores("t", "m", range(80))
    study.tuned("t", "m", range(80), at_chance=True, held_out=4)
    page = study.report("finetune")
    assert page.rows("finetune")[0][-1].endswith("too few to judge") and "chance" not in page.findings[0]
    assert held_out_verdict({"validation_items": 2, "best_step": 0}).startswith("too few to judge")
    assert held_out_verdict({"validation_items": 30, "best_step": 0}) == "training added nothing"


def test_kept_steps_and_other_tasks_in_a_study(tmp_path):
    recipe = {"base": "auto", "batch_size": 2, "epochs": 1, "keep_every": 2, "validate_start": False}
    entry = {"model": "m", "task": "t", "recipe": "short", "also_on": "starter-blank"}
    make_study(
        tmp_path,
        "m",
        "t",
        stages=["accuracy", "finetune"],
        recipes={"short": recipe | {"learning_rate": 0.01}},
        finetune=entry,
        accuracy={"choices_alone": False, "tasks": "t"},
    )
    snakemake(tmp_path)
    results = tmp_path / "results"
    runs, steps, other = (read_csv(results / f"tables/{x}.csv") for x in ("finetune", "steps", "transfer"))
    assert list(steps["step"]) == sorted({0, 2, 3, runs.loc[0, "best_step"]})
    assert set(steps["n"]) == {6} and runs["choices_alone"].notna().all()
    assert all((results / f"figures/{stage}/steps.png").exists() for stage in ("accuracy", "finetune"))
    series = read_csv(results / "tables/summary.csv").query("series == 'm+t+short' and task == 't'")
    assert series[["step", "value"]].to_numpy().tolist() == steps[["step", "value"]].to_numpy().tolist()
    assert "m+t+short@0" in set(read_csv(results / "tables/changes.csv")["reference"])

    assert runs.loc[0, "frozen"] == steps.loc[0, "value"]
    step_0 = read_csv(results / "steps/t/m+t+short.csv").query("step == 0")
    frozen = read_csv(results / "frozen/t/m+t+short.csv").merge(step_0, on=["row", "choice"])
    leads = [frozen.groupby("row")[column].diff().dropna() for column in ("score_x", "score_y")]
    assert list(leads[0]) == pytest.approx(list(leads[1]), abs=1e-3)

    checkpoint = shutil.copytree(results / "checkpoints/m+t+short", tmp_path / "copy")
    blank = senselens.load_task("starter-blank", limit=12)
    elsewhere = senselens.score(senselens.load_model(checkpoint), blank)
    tasks = ["starter-blank", {"name": "renamed", "eval": str(tmp_path / "questions.csv")}]
    config = read_config([], {"models": [str(checkpoint)], "tasks": tasks})
    assert build_study(config, STAGES).models["copy"].own_tasks == ("t", "renamed")
    (checkpoint / "choice_blend.safetensors").unlink()  # which leaves the language model
    plain = senselens.score(senselens.load_model(checkpoint), blank)
    assert list(elsewhere["score"]) == pytest.approx(list(plain["score"]), abs=1e-5)
    stored = read_csv(results / "scores/starter-blank/m+t+short/k0.csv")
    assert list(stored["score"]) == pytest.approx(list(plain["score"]), abs=1e-4)
    assert other.loc[0, "value"] == senselens.summarise(plain).loc[0, "value"]


def test_fine_tuning(study):
    study.scores("t", "m", range(60))
    study.tuned("t", "m", range(85), "good")
    study.tuned("t", "m", range(25), "stuck", at_chance=True)
    page = study.report("finetune")
    finding, advice = page.findings
    assert finding.startswith(
        "Fine-tuning helped m on t. It goes from 60.0% to 85.0% (recipe good, best of 2 fine-tunes). Accuracy"
    )
    assert finding.count(". ") == 2
    assert all("Below the base model: m + stuck on t." in text for text in (advice, summary_of(study)))
    assert [row[-1] for row in page.rows("finetune")] == [
        "better",
        "worse; validation items: at chance",
    ]
    assert [
        "finetune",
        "t",
        "Left out, because they are also evaluation items: 3 training items.",
        "m + good; m + stuck",
    ] in page.rows("notes")
    assert (study.root / "summary.txt").read_text().startswith("Accuracy before and after")


def test_seeds(study):
    study.scores("t", "m", range(60))
    for seed, right in enumerate((62, 72, 82)):
        study.tuned("t", "m", range(right), seed=seed)
    page = study.report("finetune")
    assert "mean of 3 seeds" in page.findings[0] and "to 72.0%" in page.findings[0]
    assert "may be noise" in page.findings[0]  # though the best seed alone is clearly better
    (row,) = page.rows("seeds")
    assert row[6:9] == ["10.0", "62.0", "82.0"] and page.rows("finetune")[2][-1] == "better"


def test_training_from_scratch_is_a_finding_after_the_other_fine_tunes(study):
    study.untrained = ("tiny",)
    for base, before, after in [("tiny", 25, 99), ("m", 60, 85)]:
        study.scores("t", base, range(before))
        study.tuned("t", base, range(after))
    ordinary, from_scratch = study.report("finetune").findings
    assert ordinary.startswith("Fine-tuning helped m on t.")
    assert from_scratch.startswith("Training from scratch helped tiny on t. It goes from 25.0% to 99.0%")


def test_each_task_has_a_finding_even_with_few_items_and_beside_many_comparisons(study):
    study.task("few", n=12)
    for model, right in {"m": 60, "b": 70, "c": 80, "d": 90}.items():
        study.scores("t", model, range(right))
    study.scores("few", "m", range(8))
    study.tuned("t", "m", range(85), "good")
    study.tuned("few", "m", range(9), "good")
    page = study.report("accuracy", "finetune")
    on_t, on_few = (finding for finding in page.findings if finding.startswith("Fine-tuning"))
    assert "helped m on t." in on_t and "See the 25 fixed answers." in on_t
    assert "is not shown to help or harm m on few." in on_few and "only 12 items" in on_few
