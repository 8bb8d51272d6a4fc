"""The jobs that gather a stage's results into tables, figures and the report."""

from pathlib import Path

from senselens.tasks.catalogue import BENCHMARKS
from senselens.workflow.config import Stage
from senselens.workflow.fingerprint import PACKAGE
from senselens.workflow.job import Job
from senselens.workflow.jobs import features_files, items_file, pairs_files
from senselens.workflow.study import Study

TABLES: dict[Stage, tuple[str, ...]] = {
    "accuracy": ("accuracy", "comparisons", "baselines", "predictions"),
    "finetune": ("finetune", "seeds", "training"),
    "robustness": ("robustness", "pairs"),
    "attention": ("heads",),
    "pruning": ("pruning",),
    "probing": ("probing", "probing_layers", "noise"),
}
VIEWER = "results/attention.html"


def tables(stage: Stage) -> dict[str, str]:
    return {name: f"results/tables/{name}.csv" for name in TABLES[stage]}


def stage_targets(stage: Stage) -> list[str]:
    return [*tables(stage).values(), f"results/figures/{stage}", *([VIEWER] if stage == "attention" else [])]


def templates(name: str) -> list[Path]:
    return sorted((PACKAGE / "reporting" / "templates").glob(f"{name}.*"))


def cell_files(study: Study, stage: Stage, folder: str, suffix: str = "csv") -> list[str]:
    return [f"results/{folder}/{task}/{model}.{suffix}" for task, model in study.cells(stage)]


def scores_files(study: Study, stage: Stage) -> list[str]:
    return [
        f"results/scores/{cell.task}/{cell.model}/k{shots}.csv"
        for cell in study.cells(stage)
        for shots in (study.shots(cell) if stage == "accuracy" else [0])
    ]


def tasks_of(study: Study, stage: Stage) -> list[str]:
    return list(dict.fromkeys(cell.task for cell in study.cells(stage)))


def all_pairs(study: Study) -> list[str]:
    return [path for task in tasks_of(study, "robustness") for path in pairs_files(study, task)]


def all_features(study: Study) -> list[str]:
    return [path for cell in study.cells("probing") for path in features_files(study, *cell)]


def heads_files(study: Study, suffix: str) -> list[str]:
    return list(dict.fromkeys(f"results/heads/{cell.model}.{suffix}" for cell in study.cells("attention")))


def checkpoints(study: Study) -> list[str]:
    return [f"results/checkpoints/{name}" for name in study.tunings]


def bases(study: Study, stage: Stage) -> dict[str, str]:
    return {model: study.tunings[model].base for _, model in study.cells(stage) if model in study.tunings}


def accuracy_tables(study: Study) -> Job:
    return Job("reporting.tables.accuracy.build", {"scores": scores_files(study, "accuracy")})


def finetune_tables(study: Study) -> Job:
    inputs = {"scores": scores_files(study, "finetune"), "checkpoints": checkpoints(study)}
    return Job(
        "reporting.tables.finetune.build",
        inputs,
        {"tunings": {n: t._asdict() for n, t in study.tunings.items()}},
    )


def robustness_tables(study: Study) -> Job:
    inputs = {"answers": cell_files(study, "robustness", "robustness"), "pair_files": all_pairs(study)}
    return Job("reporting.tables.robustness.build", inputs)


def heads_table(study: Study) -> Job:
    inputs = {"scores": heads_files(study, "csv")}
    return Job("reporting.tables.heads.build", inputs, {"bases": bases(study, "attention")})


def pruning_table(study: Study) -> Job:
    return Job("reporting.tables.pruning.build", {"curves": cell_files(study, "pruning", "pruning")})


def probing_tables(study: Study) -> Job:
    inputs = {
        "probes": cell_files(study, "probing", "probes"),
        "subsets": cell_files(study, "probing", "noise"),
    }
    return Job("reporting.tables.probing.build", inputs)


def draw_figures(study: Study, stage: Stage) -> Job:
    step = f"reporting.{stage}_figures.draw"
    if stage == "attention":
        maps = cell_files(study, stage, "attention", "npz")
        inputs = {
            "attention": maps,
            "heads": heads_files(study, "csv"),
            "induction": heads_files(study, "npz"),
        }
        return Job(step, inputs, {"layer": study.config.attention.layer, "bases": bases(study, stage)})
    if stage == "probing":
        more = {"features": all_features(study), "subsets": cell_files(study, stage, "noise")}
        return Job(step, {**tables(stage), **more})
    if stage == "accuracy":
        return Job(step, {"accuracy": tables(stage)["accuracy"]}, {"bases": bases(study, stage)})
    return Job(step, tables(stage))


def build_viewer(study: Study) -> Job:
    inputs = {
        "attention": cell_files(study, "attention", "attention", "npz"),
        "heads": heads_files(study, "csv"),
    }
    return Job("reporting.viewer.build", inputs, reads=templates("viewer"))


def write_report(study: Study) -> Job:
    stages = list(dict.fromkeys(study.config.stages))

    def if_chosen(stage: Stage, files: list[str]) -> list[str]:
        return files if stage in stages else []

    scored = [
        path for stage in stages if stage in ("accuracy", "finetune") for path in scores_files(study, stage)
    ]
    tasks = dict.fromkeys(task for stage in stages for task in tasks_of(study, stage))
    trained_on = dict.fromkeys(
        cell.task
        for stage in stages
        for cell in study.cells(stage)
        if stage == "pruning"
        or cell.model in study.tunings
        or (stage == "accuracy" and any(study.shots(cell)))
    )
    inputs = {
        "tables": [path for stage in stages for path in tables(stage).values()],
        "figures": [f"results/figures/{stage}" for stage in stages],
        "items": [items_file(task, "eval") for task in tasks]
        + [items_file(task, "train") for task in trained_on],
        "scores": list(dict.fromkeys(scored)),
        "checkpoints": if_chosen("finetune", checkpoints(study)),
        "pairs": if_chosen("robustness", all_pairs(study)),
        "answers": if_chosen("robustness", cell_files(study, "robustness", "robustness")),
        "others": [
            *if_chosen("attention", cell_files(study, "attention", "attention", "npz")),
            *if_chosen("pruning", cell_files(study, "pruning", "pruning")),
            *if_chosen("probing", all_features(study) + cell_files(study, "probing", "probes")),
        ],
    }
    benchmarks = [task for task in tasks if BENCHMARKS.get(task) == study.task(task).module]
    settings = {"stages": stages, "passed_over": study.passed_over(), "benchmarks": benchmarks}
    quoted = PACKAGE.glob("reporting/*.csv")
    return Job("reporting.report.write", inputs, settings, reads=[*templates("report"), *sorted(quoted)])
