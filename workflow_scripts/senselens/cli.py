"""The `senselens` command."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from senselens.errors import UserError, without_traceback
from senselens.files import sha256, write_text
from senselens.models.spec import PrecisionSetting
from senselens.results.manifest import DEFAULT_MARGIN
from senselens.study.config import Metric
from senselens.tasks.catalogue import usual_metric
from senselens.tasks.questions.entry import Labels, Match
from senselens.workflow.command import run_snakemake
from senselens.workflow.process import speed_up_process

# The options that `score` and `explain` share.
ModelName = Annotated[
    str, typer.Option(help="The model: a name such as gpt2, a hub id, a folder or a GGUF file.")
]
TaskName = Annotated[str, typer.Option(help="The task: a name such as piqa, or a file of questions.")]
DataDir = Annotated[
    Path | None, typer.Option(help="A folder with the benchmarks' files. Without it, they come from the hub.")
]
PrecisionName = Annotated[
    PrecisionSetting,
    typer.Option(help="auto means float32, or bfloat16 on a GPU if the model is stored in that."),
]
LabelStyle = Annotated[
    Labels | None, typer.Option(help="How the answers in a file of questions name the right choice.")
]
Template = Annotated[
    str | None, typer.Option(help="The prompt for a file of questions, such as 'Q: {question} A:'.")
]
Answers = Annotated[Path | None, typer.Option(help="A separate file with the answers, one on each line.")]
Encoding = Annotated[str | None, typer.Option(help="The text encoding of a file of questions, such as gbk.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="cloze scores each choice's text, letters scores A, B, C, and open lets the model write.",
    ),
]
MatchStyle = Annotated[
    Match | None,
    typer.Option(help="With --format open: how a written answer is compared with the right one."),
]
Chat = Annotated[bool, typer.Option(help="Use the model's chat template.")]
System = Annotated[str | None, typer.Option(help="With --chat: the system prompt.")]
Tokenizer = Annotated[str | None, typer.Option(help="A tokenizer to use instead of the model's.")]
Base = Annotated[
    str | None, typer.Option(help="The base model of a LoRA adapter, instead of the one that it names.")
]

# What a command may overwrite, by suffix: its name for people, and how such a file starts.
OUTPUT_KINDS = {
    ".csv": ("a scores file", b"row,choice,score,gold"),
    ".html": ("an explanation", b"<!DOCTYPE html><!-- senselens explain -->"),
}

app = typer.Typer(
    help="Score language models, find out whether one is really better, and see what decided an answer.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


app.callback()(speed_up_process)


class Unparsed(TyperCommand):
    """A command that keeps its arguments as they were typed, `--` too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args == ["--help"] and self.name == "run":
            return super().parse_args(ctx, args)
        ctx.args = args
        return args


@app.command(cls=Unparsed)
def run(context: typer.Context) -> None:
    """Score models on tasks, and write results/report.html.

    The settings come from config.yaml, or from --config, as in:

    senselens run --config models=gpt2,out/ tasks=piqa,questions.xlsx sample=500

    A model is a name, a hub id, a folder, or a quoted pattern for several seeds,
    as in 'models=runs/new-s*'.

    It uses all cores, unless you give --cores N. It takes Snakemake's other
    arguments too, such as -n for a dry run. Snakemake's own output goes to
    logs/snakemake.log. To see it, add --verbose.

    With --watch, it keeps running, and scores each checkpoint of a training run
    when that is finished.

    With --fail-if-worse, the exit status is 3 if a run has got worse, or if a
    model is worse than the reference. It is 4 if something could not be judged,
    such as a newest checkpoint that was cut short.
    """
    with without_traceback():
        sys.exit(run_snakemake(context.args))


@app.command()
def compare(
    reference: Annotated[str, typer.Argument(help="The results that the others are compared with.")],
    others: Annotated[
        list[str] | None,
        typer.Argument(help="The other results. Give seeds as a quoted pattern, as in 'new-s*'."),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse", help="Exit with 3 if something is worse, or 4 if it cannot be judged."
        ),
    ] = False,
    metric: Annotated[
        str | None, typer.Option(help="Judge by this metric, such as pass@5, on each task that has it.")
    ] = None,
    higher_is_better: Annotated[
        list[str] | None, typer.Option(help="The name of a metric for which higher is better.")
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, typer.Option(help="The name of a metric for which lower is better.")
    ] = None,
    margin: Annotated[
        float,
        typer.Option(help="A change in accuracy up to this size counts as no change. 0.01 is one point."),
    ] = DEFAULT_MARGIN,
    directory: Annotated[Path | None, typer.Option(help="The folder in which results/ is written.")] = None,
) -> None:
    """Give verdicts on results that exist already, and write results/report.html. It needs no config.

    Each argument is a folder or a file: logs of lm-eval or Inspect, an
    Evaluator's folder, or a table with the columns task, item and value. For
    example: senselens compare logs/old logs/new
    """
    from senselens.files.paths import REPORT, SUMMARY
    from senselens.workflow.compare import study_of_results, working_in, write_results
    from senselens.workflow.gate import judge
    from senselens.workflow.run_notes import RunNotes

    directions = dict.fromkeys(higher_is_better or (), True) | dict.fromkeys(lower_is_better or (), False)
    with without_traceback(), working_in(directory, [reference, *(others or ())]) as paths:
        study = study_of_results(paths, {"metric": metric, "margin": margin, "higher_is_better": directions})
        for notice in study.notices:
            typer.echo(notice, err=True)
        write_results(study)
        typer.echo(f"{Path(SUMMARY).read_text(encoding='utf-8')}\nReport: {Path(REPORT).resolve()}")
        if fail_if_worse:
            sys.exit(judge(Path(), RunNotes(has_current_report=True)).announce())


@app.command("lm-eval", cls=Unparsed)
def lm_eval(context: typer.Context) -> None:
    """Run lm-eval's own command. With --model senselens, it uses the faster scorer of senselens."""
    if not find_spec("lm_eval"):
        sys.exit("senselens: This needs the package lm-eval: pip install 'lm-eval<0.5'")
    from lm_eval.__main__ import cli_evaluate

    import senselens.integrations.lm_eval  # noqa: F401 (it registers the model)

    sys.argv = ["lm-eval", *context.args]
    with without_traceback():
        cli_evaluate()


@app.command()
def init() -> None:
    """Write a commented config.yaml into this folder."""
    with without_traceback():
        if Path("config.yaml").exists():
            raise UserError("There is a config.yaml here already. Edit it, or move it away first.")
        write_text(Path("config.yaml"), Path(__file__).with_name("init.yaml").read_text(encoding="utf-8"))
    print("Wrote config.yaml. Name your models and tasks in it, then start: senselens run")


def check_out(out: Path, suffix: str, task: str) -> None:
    """Refuse an --out that cannot be written, or that would overwrite a file of another kind.

    This is checked first, so that no work is lost.
    """
    kind, start = OUTPUT_KINDS[suffix]
    if out.suffix.lower() != suffix or out.is_dir():
        raise UserError(f"--out {out} cannot be {kind}. Give a file name that ends in {suffix}.")
    if out.resolve() == Path(task).resolve():
        raise UserError(f"--out would overwrite the questions in {task}. Choose another file.")
    if out.exists():
        with out.open("rb") as existing:
            if existing.read(len(start)) not in (start, b""):
                raise UserError(f"--out would overwrite {out}, which is not {kind}. Choose another.")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise UserError(f"--out {out} cannot be written: {error.strerror}. Choose another folder.") from None


@app.command()
def score(
    model: ModelName,
    task: TaskName,
    out: Annotated[Path, typer.Option(help="The CSV file to write, with one line per choice.")],
    data_dir: DataDir = None,
    limit: Annotated[int | None, typer.Option(help="Score the first N items.")] = None,
    sample: Annotated[int | None, typer.Option(help="Score a random sample of N items.")] = None,
    shots: Annotated[
        int | None, typer.Option(help="How many few-shot examples come before each item.")
    ] = None,
    shot_draw: Annotated[
        str, typer.Option(help="per-item draws new shots for each item. fixed gives all the same.")
    ] = "per-item",
    seed: Annotated[int, typer.Option(help="The seed that draws the sample and the shots.")] = 0,
    precision: PrecisionName = "auto",
    choices_alone: Annotated[
        bool, typer.Option(help="Also score the choices without their question, which gives acc_pmi.")
    ] = False,
    labels: LabelStyle = None,
    template: Template = None,
    answers: Answers = None,
    encoding: Encoding = None,
    task_format: Format = None,
    match: MatchStyle = None,
    chat: Chat = False,
    system: System = None,
    tokenizer: Tokenizer = None,
    base: Base = None,
) -> None:
    """Score one model on one task, and write the scores as a CSV file. It writes no report."""
    from senselens import api
    from senselens.scoring.scores_file import write_scores
    from senselens.tasks.splits import source_files

    with without_traceback():
        check_out(out, ".csv", task)
        settings: dict[str, Any] = {
            "limit": limit,
            "sample": sample,
            "shots": shots,
            "shot_draw": shot_draw,
            "seed": seed,
        }
        loaded_task = api.load_task(
            task,
            data_dir=data_dir,
            labels=labels,
            template=template,
            answers=answers,
            encoding=encoding,
            format=task_format,
            match=match,
            **settings,
        )
        loaded_model = api.load_model(
            model, precision=precision, chat=chat, system=system, tokenizer=tokenizer, base=base
        )
        provenance = loaded_model.scorer.provenance
        typer.echo(f"Device: {provenance['device']}, in {provenance['dtype']}", err=True)
        table = api.score(loaded_model, loaded_task, choices_alone=choices_alone)
        files = source_files(loaded_task.spec, "eval", loaded_task.shots)
        counts = write_scores(
            out,
            table,
            loaded_model.scorer,
            loaded_task.shots,
            settings={
                **settings,
                "shots": loaded_task.shots,
                "choices_alone": choices_alone,
                "task": loaded_task.spec.name,
            },
            prompt=loaded_model.scorer.whole_prompt(loaded_task.items[0]),
            source=loaded_task.source,
            source_sha256={str(path): sha256(path) for path in files},
            left_out=loaded_task.left_out,
            departures=loaded_task.departures,
            shot_rows=list(dict.fromkeys(shot.row for item in loaded_task.items for shot in item.shots)),
        )
    summary = api.summarise(table, metric=usual_metric(loaded_task.spec))
    notes = {f"Items left out ({reason})": count for reason, count in loaded_task.left_out.items()}
    notes |= {
        "Items cut to fit the context window": counts["truncated"],
        "Items with fewer shots, to fit the context window": counts["lost_shots"],
    }
    typer.echo(f"Items: {loaded_task.source}")
    typer.echo("".join(f"{note}: {count}\n" for note, count in notes.items() if count), nl=False)
    if loaded_task.departures:
        typer.echo(f"Not comparable with published figures: {'; '.join(loaded_task.departures)}.")
    no_answers = "The items have no answers, so there are scores and no accuracy."
    typer.echo(no_answers if summary.empty else summary.to_string(index=False, float_format="%.3f"))
    typer.echo(f"Scores: {out}")


@app.command()
def explain(
    model: ModelName,
    task: TaskName,
    row: Annotated[int, typer.Option(help="The question's place in the task, counting from 0.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    against: Annotated[str | None, typer.Option(help="A second model, to show beside the first.")] = None,
    against_chat: Annotated[bool, typer.Option(help="Use the second model's chat template.")] = False,
    data_dir: DataDir = None,
    seed: Annotated[int | None, typer.Option(help="The seed of a generated task, such as ioi.")] = None,
    metric: Annotated[
        Metric | None,
        typer.Option(help="The metric that picks the answer. By default, the task's usual one."),
    ] = None,
    precision: PrecisionName = "auto",
    labels: LabelStyle = None,
    template: Template = None,
    answers: Answers = None,
    encoding: Encoding = None,
    task_format: Format = None,
    match: MatchStyle = None,
    chat: Chat = False,
    system: System = None,
    tokenizer: Tokenizer = None,
    base: Base = None,
    url: Annotated[str | None, typer.Option(help="The address of the server that runs --model.")] = None,
    key_variable: Annotated[
        str | None, typer.Option(help="The environment variable that holds the server's API key.")
    ] = None,
) -> None:
    """Write a page that shows which words, layers and heads decided the answer to one question.

    In a study's folder, --task, --model and --against also take the names in its
    config.yaml, with their settings. A name is not looked up there if you give
    it an option of its own, such as --chat or --labels.

    They also take a study's files in results/items, results/models and
    results/fine-tuned, which need no config. The report's list of questions
    gives such a command for each mistake.
    """
    from senselens.workflow.explain_command import explanation_page, with_given_options

    layout = {"labels": labels, "template": template, "answers": answers, "encoding": encoding}
    named_task = with_given_options(
        task, data_dir=data_dir, seed=seed, format=task_format, match=match, **layout
    )
    server = {"url": url, "key_variable": key_variable}
    models = [with_given_options(model, chat=chat, system=system, tokenizer=tokenizer, base=base, **server)]
    if against:
        models.append(
            with_given_options(against, chat=True, system=system)
            if against_chat
            else with_given_options(against)
        )
    with without_traceback():
        check_out(out, ".html", task)
        write_text(out, explanation_page(models, named_task, row, metric, precision))
    typer.echo(f"Explanation: {out}")
