"""The public tables of verdicts. They are written from the typed results, and are never read back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from senselens.results.subjects import Checkpoint, Subject
from senselens.statistics.metrics import BITS, PERPLEXITIES
from senselens.verdicts.baselines import AgainstBaseline, FormatChange
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.breaks import Break
from senselens.verdicts.changes import Change
from senselens.verdicts.estimates import SuitePart, TaskEstimates
from senselens.verdicts.gaps import NotCompared
from senselens.verdicts.headlines import Headline
from senselens.verdicts.index import Scope
from senselens.verdicts.lineup import StepRange
from senselens.verdicts.signal import Signal
from senselens.verdicts.trends import Trend

Line = dict[str, Any]
WHOLE_NUMBERS = (
    "shots",
    "step",
    "tokens",
    "runs",
    "hit_limit",
    "no_answer",
    "fixed",
    "broken",
    "items_needed",
    "seeds_needed",
)
# The columns that several tables share.
ASKING = "study_shots shot_draw suite by_itself"
SETTLING = "margin items_needed seeds_needed"
OTHER_TEST_COLUMNS = "metric detectable noise fixed broken"
SIDES = "steps reference_steps precision reference_precision"


def table_of(lines: Iterable[Mapping[str, Any]], columns: str) -> pd.DataFrame:
    """Return a table with these columns, which spaces separate. It has them even if there is no line."""
    table = pd.DataFrame(list(lines), columns=columns.split())
    return table.astype({name: "Int64" for name in table if name.removeprefix("gain_") in WHOLE_NUMBERS})


def scope_cells(scope: Scope) -> Line:
    return vars(scope) | {"suite": scope.suite or None, "by_itself": int(scope.by_itself)}


def checkpoint_cell(checkpoint: Checkpoint) -> str:
    is_epoch = checkpoint.run.unit == "epoch" and checkpoint.is_numbered
    return f"epoch{checkpoint.label}" if is_epoch else checkpoint.label


def steps_cell(steps: StepRange | None) -> str | None:
    """Return, for example, "700 to 1000", "700 to final" or "epoch3"."""
    return " to ".join(map(checkpoint_cell, steps.ends)) if steps else None


def subject_cells(subject: Subject) -> Line:
    cells: Line = {
        "model": subject.name,
        "way": subject.shown_as_group.name if subject.shown_as_group else None,
    }
    if checkpoint := subject.checkpoint:
        cells |= {"series": checkpoint.run.name, "step": checkpoint.step, "position": checkpoint.position}
        cells |= {"tokens": checkpoint.tokens}
    return cells


def summary_line(headline: Headline) -> Line:
    standing, run = headline.standing, headline.subject.run
    line = subject_cells(headline.subject) | scope_cells(headline.scope) | headline.estimate._asdict()
    line |= headline.unfinished | (headline.bits.named(BITS) if headline.bits else {})
    if standing.shots_gain:
        line |= {"shots_gain": standing.shots_gain.difference, "shots_p_holm": standing.shots_gain.p_holm}
    return line | {
        "metric": headline.metric,
        "chance": headline.chance,
        "verdict": standing.against_chance,
        "unbeaten": " ".join(standing.unbeaten) or None,
        "caution": headline.caution or None,
        "deleted": int(headline.is_deleted),
        "runs": headline.seed_count,
        # A checkpoint's own step is in `step`. This column says it again only if that counts epochs.
        "steps": steps_cell(headline.steps) if not run or run.unit == "epoch" else None,
        "protocol": headline.published_protocol or None,
        "departures": headline.departures or None,
    }


def summary_table(headlines: Iterable[Headline]) -> pd.DataFrame:
    return table_of(
        map(summary_line, headlines),
        f"model series step shots task metric value low high n {BITS} {BITS}_low {BITS}_high chance verdict "
        "unbeaten shots_gain shots_p_holm caution deleted position way runs steps protocol departures "
        f"{ASKING} hit_limit no_answer tokens",
    )


def change_line(change: Change) -> Line:
    return (
        scope_cells(change.scope)
        | vars(change.difference)
        | {
            "model": change.subject.name,
            "reference": change.reference.name,
            "steps": steps_cell(change.first.steps),
            "reference_steps": steps_cell(change.second.steps),
            "precision": change.first.precision or None,
            "reference_precision": change.second.precision or None,
            "latest": int(change.is_gated),
            "unlike": "; ".join(change.unlike) or None,
        }
    )


def changes_table(changes: Iterable[Change], by_category: bool = False) -> pd.DataFrame:
    return table_of(
        map(change_line, changes),
        f"model reference shots task {'category' if by_category else ''} metric difference low high p p_holm "
        "n detectable noise verdict fixed broken steps reference_steps latest precision reference_precision "
        f"{ASKING} {SETTLING} unlike",
    )


def comparisons_table(all_pairs: Iterable[Change]) -> pd.DataFrame:
    return table_of(
        (
            change_line(change) | {"model_a": change.subject.name, "model_b": change.reference.name}
            for change in all_pairs
        ),
        f"task model_a model_b difference low high p n shots p_holm {OTHER_TEST_COLUMNS} {ASKING} {SIDES} "
        "margin verdict items_needed seeds_needed unlike",
    )


def not_compared_lines(gaps: Iterable[NotCompared]) -> list[Line]:
    """Return the lines of `not_compared` in summary.json."""
    return [
        {"model": gap.subject.name, "reference": gap.reference.name, "tasks": gap.tasks}
        | {"study_shots": gap.study_shots, "reason": gap.reason}
        for gap in gaps
    ]


def trend_line(best: BestCheckpoint, trend: Trend | None) -> Line:
    """Return a run's line on one figure. Just after a break it has no trend, and so only names the best."""
    against_best = best.last_against_best
    line = scope_cells(best.scope) | {
        "series": best.last.entry_name,
        "metric": best.metric,
        "best": best.best.name,
        "last_against_best": against_best and against_best.verdict,
    }
    if trend:
        line |= vars(trend.difference) | {"since": trend.since and trend.since.name}
        line |= {"steps": steps_cell(trend.steps), "earlier_steps": steps_cell(trend.earlier_steps)}
    return line


def trends_table(
    trends: Iterable[Trend], bests: Iterable[BestCheckpoint], by_category: bool = False
) -> pd.DataFrame:
    by_figure = {(trend.last, trend.scope.key): trend for trend in trends}
    wanted = (best for best in bests if bool(best.scope.category) == by_category)
    return table_of(
        (trend_line(best, by_figure.get((best.last, best.scope.key))) for best in wanted),
        f"series shots task {'category' if by_category else ''} metric steps earlier_steps difference low "
        f"high p p_holm n noise verdict best {ASKING} detectable fixed broken {SETTLING} last_against_best "
        "since",
    )


def break_line(run_break: Break) -> Line:
    difference, low, high, _ = run_break.difference
    return (
        scope_cells(run_break.scope)
        | subject_cells(run_break.first_bad)
        | {"metric": run_break.metric, "difference": difference, "low": low, "high": high}
        | {"recovered": int(run_break.recovered_at is not None), "noise": run_break.noise}
        | {"recovered_at": run_break.recovered_at and run_break.recovered_at.name}
    )


def breaks_table(breaks: Iterable[Break]) -> pd.DataFrame:
    return table_of(
        (break_line(run_break) for run_break in breaks if not run_break.is_spike),
        "series task category metric step difference low high recovered model recovered_at shots noise",
    )


def signal_table(signals: Iterable[Signal]) -> pd.DataFrame:
    return table_of(
        (vars(signal) | scope_cells(signal.scope) | {"ratio": signal.ratio} for signal in signals),
        f"task shots metric runs signal noise noise_sd ratio {ASKING} ratio_low ratio_high",
    )


def suites_table(parts: Iterable[SuitePart]) -> pd.DataFrame:
    return table_of(
        (vars(part) | part.estimate._asdict() | {"model": part.subject.name} for part in parts),
        "model suite task shots metric value low high n baseline variance_share",
    )


def name_cells(estimates: TaskEstimates) -> Line:
    return {"task": estimates.task, "model": estimates.subject.name, "shots": estimates.shots}


def accuracy_table(task_estimates: Sequence[TaskEstimates]) -> pd.DataFrame:
    lines = (
        name_cells(estimates)
        | estimate._asdict()
        | {"metric": metric, "parameters": estimates.parameters, "headline": estimates.headline_metric}
        for estimates in task_estimates
        for metric, estimate in estimates.metrics.items()
    )
    return table_of(lines, "task model shots metric value low high n parameters headline")


def categories_table(task_estimates: Sequence[TaskEstimates], headlines: Iterable[Headline]) -> pd.DataFrame:
    """Return each model's figure on every category, and then the means over seeds among the `headlines`."""
    means = (summary_line(headline) for headline in headlines if headline.subject.is_seed_mean)
    lines = (
        name_cells(estimates)
        | part.estimate._asdict()
        | part.perplexities
        | {"category": part.name, "metric": estimates.headline_metric}
        for estimates in task_estimates
        for part in estimates.categories
    )
    return table_of(
        [*lines, *means], f"task model shots category metric value low high n {' '.join(PERPLEXITIES)} runs"
    )


def baselines_table(baselines: Iterable[AgainstBaseline]) -> pd.DataFrame:
    lines = (
        vars(line.difference)
        | {
            "task": line.evaluation.task,
            "model": line.evaluation.subject.name,
            "shots": line.evaluation.shots,
        }
        | {"baseline": line.baseline}
        for line in baselines
    )
    return table_of(
        lines,
        f"task model shots baseline difference low high p n p_holm {OTHER_TEST_COLUMNS} margin verdict "
        "items_needed seeds_needed",
    )


def formats_table(formats: Iterable[FormatChange]) -> pd.DataFrame:
    return table_of(
        (vars(line) | vars(line.difference) | {"model": line.subject.name} for line in formats),
        f"model shots letters cloze cloze_metric difference low high p n p_holm {OTHER_TEST_COLUMNS} margin "
        "verdict items_needed seeds_needed",
    )
