"""What the accuracy tables say, in a few plain sentences, with what matters most at the top."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.files.paths import FINE_TUNED_NAME
from senselens.report.cells import Number
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import Finding, questions_address
from senselens.report.wording import (
    allowed_for,
    in_words,
    listed,
    model_label,
    steps_text,
    what_would_settle,
    with_these_shots,
)
from senselens.statistics.noise import CHECKPOINTS, FEWEST_CHECKPOINTS, ITEMS, SEEDS
from senselens.statistics.outcomes import AVERAGE, BITS
from senselens.statistics.verdicts import BETTER, SAME, SIGNIFICANCE_LEVEL, UNCLEAR, WORSE

from .headline import latest
from .summary import BASELINES, BEATS_ALL, BEATS_CHANCE, BELOW, MAY_BE_CHANCE

PAIR = ["model", "reference"]
BY_WEIGHT = [WORSE, BETTER, SAME, UNCLEAR]  # the order in which a reader needs to hear of them
Ranked = tuple[float, Finding]  # the lowest number goes first
COIN_TOSS = 2  # a task whose signal is less than this many times its noise


def part_of(lines: pd.DataFrame) -> pd.Series:
    """Each line's suite, or its task if that is outside the average, as held-out text is."""
    return lines["suite"].where(lines["suite"].notna(), lines["task"].where(lines["by_itself"] == 1))


def apart(lines: pd.DataFrame, names: list[str]) -> Iterator[tuple[Any, pd.DataFrame]]:
    """The lines for each of `names` and each of the study's shots. Those outside the average are apart."""
    for (*key, _), own in lines.groupby([*names, "study_shots", part_of(lines).fillna("")], sort=False):
        yield key, own


def is_mean(lines: pd.DataFrame) -> pd.Series:
    return (lines["task"] == AVERAGE) | (lines["task"] == lines["suite"])


def on_suite(lines: pd.DataFrame) -> str:
    return "".join(f" on {name}" for name in part_of(lines).dropna().unique())


def overall(lines: pd.DataFrame) -> Any:
    """The line that sums up one measure: the mean, or the task if there is only one."""
    is_average = is_mean(lines)
    found = lines[~is_average] if (~is_average).sum() == 1 else lines[is_average]
    return next(found.itertuples(), None)


def by_measure(lines: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"accuracy": lines[lines["metric"] != BITS], "bits per byte": lines[lines["metric"] == BITS]}


def overall_lines(lines: pd.DataFrame) -> list[Any]:
    found = filter(None, map(overall, by_measure(lines).values()))
    return sorted(found, key=lambda line: BY_WEIGHT.index(line.verdict))


def real_changes(lines: pd.DataFrame) -> str:
    """For example, "worse on piqa and boolq"."""
    tasks = list(lines[~is_mean(lines)].itertuples())
    named = {
        word: [x.task + with_these_shots(x) for x in tasks if x.verdict == word] for word in (WORSE, BETTER)
    }
    return "; ".join(f"{word} on {listed(names)}" for word, names in named.items() if names)


def change_sentences(lines: pd.DataFrame) -> Iterator[str]:
    main = overall_lines(lines)
    by_task = [
        f"By {measure}, it is {tasks}."
        for measure, own in by_measure(lines).items()
        if (~is_mean(own)).sum() > 1 and (tasks := real_changes(own))
    ]
    is_hidden = (lines["verdict"] == WORSE).any() and not any(x.verdict == WORSE for x in main)
    yield from by_task if is_hidden else ()
    is_open = main and main[0].verdict in (SAME, UNCLEAR)
    nearest = min(main, key=lambda x: (x.verdict != UNCLEAR, x.p_holm)) if is_open else None
    for line in main:
        yield in_words(line)
        if line.task in set(tasks := lines.loc[~is_mean(lines), "task"]) and tasks.nunique() > 1:
            yield f"That is on {line.task} alone, because no other task gives this measure for both."
        if line is nearest:  # to a verdict
            yield what_would_settle(line)
        if line.metric != BITS and getattr(line, "fixed", 0) + getattr(line, "broken", 0) > 0:
            yield f"Answers fixed: {line.fixed:.0f}, broken: {line.broken:.0f}."
    yield from () if is_hidden else by_task


def broken_answers(lines: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """A link to the questions on which one model lost against another. A mean over seeds has no answers."""
    lost = lines[(lines["verdict"] == WORSE) & (lines["metric"] != BITS) & (lines["noise"] != SEEDS)]
    for x in lost[~is_mean(lost)].nsmallest(1, "difference").itertuples():
        model, other = (model_label(x.task, name, int(x.shots)) for name in (x.model, x.reference))
        address = questions_address(task=x.task, model=model, other=other, show="broken")
        yield f"See the broken answers on {x.task}.", address


def on_pair(lines: pd.DataFrame, is_one_run: bool) -> Finding:
    line = next(lines.itertuples())
    first, *others = list(lines.loc[~is_mean(lines), "task"].unique()) or [line.task]
    names = [model_label(first, name, line.study_shots) for name in (line.model, line.reference)]
    for at, steps in enumerate((line.steps, line.reference_steps)):
        if pd.notna(steps) and "@" not in names[at]:
            names[at] += f" (at {steps_text(steps)})"
    more = {"to_ask": f"score at least {FEWEST_CHECKPOINTS} checkpoints"} if is_one_run else {}
    sentences = [*change_sentences(lines), allowed_for(line.noise, **more)]
    if len(pd.Series([line.precision, line.reference_precision]).dropna().unique()) > 1:
        sentences.append(f"It sets {line.precision} against {line.reference_precision}.")
    return Finding(
        " against ".join(names) + (on_suite(lines) if others else f" on {first}"),
        " ".join(filter(None, sentences)),
        tuple(broken_answers(lines)),
    )


def loss_of(lines: pd.DataFrame) -> float:
    """The largest of the changes that are called worse, in points of accuracy or hundredths of a bit."""
    return 100 * lines.loc[lines["verdict"] == WORSE, "difference"].abs().max()


def on_changes(changes: pd.DataFrame, summary: pd.DataFrame) -> Iterator[Ranked]:
    """Losses come first, the largest at the top. Then come the verdicts on ways of training, and the rest."""
    series = summary.dropna(subset="series").groupby("model")["series"].first()
    position = summary.groupby("model")["position"].first()
    seeds, breaks = set(summary.dropna(subset="way")["model"]), dict[tuple[str, int], list[pd.DataFrame]]()
    telling = changes.loc[(changes["latest"] == 1) | (changes["verdict"] == WORSE), "model"]
    for (model, reference, shots), lines in apart(changes[changes["model"].isin(telling)], PAIR):
        is_one_run, noise = series.get(model, 0) == series.get(reference, 1), lines["noise"].iloc[0]
        is_worse, is_latest = (lines["verdict"] == WORSE).any(), lines["latest"].iloc[0]
        if is_one_run and position[model] < position[reference]:  # it is no loss that a run began lower
            continue
        if is_one_run and is_worse and (noise == CHECKPOINTS or model not in seeds):
            breaks.setdefault((series[model] + on_suite(lines), shots), []).append(lines)
        elif is_latest and is_worse:
            yield -loss_of(lines), on_pair(lines, is_one_run)
        elif is_latest and not (is_one_run and noise == CHECKPOINTS):  # of a long run, the trend says more
            is_better = (lines["verdict"] == BETTER).any()
            if is_better or lines["n"].max() >= FEWEST_FOR_A_FINDING:
                yield (1 if noise == SEEDS else 4) + (not is_better), on_pair(lines, is_one_run)
    for found in breaks.values():
        largest = max(found, key=loss_of)
        finding = on_pair(largest, is_one_run=True)
        if others := listed(x["model"].iloc[0] for x in found if x is not largest):
            finding = finding._replace(text=f"{finding.text} It also got worse at {others}.")
        yield -loss_of(largest), finding


def best_sentence(lines: pd.DataFrame) -> str:
    """By bits per byte if there are any, as that is the finer measure."""
    line = min(overall_lines(lines), key=lambda x: x.metric != BITS)
    best = f"By {'bits per byte' if line.metric == BITS else 'accuracy'}, the best checkpoint is"
    if pd.isna(line.last_against_best):
        return f"{best} the last."
    last = {WORSE: "is worse", SAME: "is as good"}.get(line.last_against_best, "cannot be told from it")
    return f"{best} {line.best}, and the last one {last}."


def trend_in_words(main: list[Any]) -> str:
    """`main` has a run's `overall_lines` in the table of trends."""
    if all(line.verdict == SAME for line in main):
        return "has stopped improving"
    states = {BETTER: "still improves", WORSE: "is getting worse"}
    if main[0].verdict not in states:
        return "is not shown to improve any more"
    if all(line.verdict == main[0].verdict for line in main):
        return states[main[0].verdict]
    return f"{states[main[0].verdict]}, by {'bits per byte' if main[0].metric == BITS else 'accuracy'}"


def on_trends(trends: pd.DataFrame, summary: pd.DataFrame) -> Iterator[Ranked]:
    """The seeds of a way of training, and the steps of a fine-tune, are left to the table."""
    skipped = {*summary.dropna(subset="way")["series"], *summary["model"]}
    for (series, shots), lines in apart(trends[~trends["series"].isin(skipped)], ["series"]):
        if not (main := overall_lines(lines)) or (
            main[0].verdict == UNCLEAR and main[0].n < FEWEST_FOR_A_FINDING
        ):
            continue
        line, subject = main[0], model_label("", series, shots) + on_suite(lines)
        if line.noise == ITEMS:
            text = f"It takes {FEWEST_CHECKPOINTS} checkpoints to tell whether the run still improves."
            yield 6, Finding(subject, f"{best_sentence(lines)} {text}")
            continue
        sentences = [
            f"It {trend_in_words(main)}.",
            f"This compares {steps_text(line.steps)} with {steps_text(line.earlier_steps)}.",
            *change_sentences(lines.drop(columns=["fixed", "broken"])),
            best_sentence(lines),
            allowed_for(CHECKPOINTS),
        ]
        yield 0 if line.verdict == WORSE else 3, Finding(subject, " ".join(filter(None, sentences)))


def on_signal(signal: pd.DataFrame) -> Iterator[Ranked]:
    """Only where some task does tell the runs apart. If none does, the runs may simply be alike."""
    tasks = signal[~is_mean(signal) & (signal["metric"] != BITS)]
    if (signal["ratio"] >= COIN_TOSS).any() and len(weak := tasks.loc[tasks["ratio"] < COIN_TOSS, "task"]):
        text = (
            f"On {listed(weak.unique(), 8)}, accuracy hardly tells these runs apart. See tables/signal.csv."
        )
        yield 7, Finding("Noisy tasks", text)


def standing_sentences(evaluated: pd.DataFrame) -> Iterator[str]:
    """Of one model, or of all runs of one way of training. A sentence on "it" holds for each run."""
    verdicts = evaluated.dropna(subset="verdict").groupby("task", sort=False)["verdict"]
    shared = verdicts.agg(lambda own: own.iloc[0] if own.nunique() == 1 else "")
    beating = verdicts.agg(lambda own: own.isin([BEATS_ALL, BEATS_CHANCE]).sum())
    shared[(shared == "") & (beating == verdicts.size())] = BEATS_CHANCE
    wordings = {
        BEATS_ALL: "It beats chance and every no-reasoning baseline on",
        MAY_BE_CHANCE: "It cannot be told from chance on",
        BELOW: "It is below chance on",
    }
    for verdict, wording in wordings.items():
        if len(tasks := shared.index[shared == verdict]):
            yield f"{wording} {listed(tasks, 8)}."
    if len(close := shared.index[shared == BEATS_CHANCE]):
        names = " ".join(evaluated.loc[evaluated["task"].isin(close), "unbeaten"].dropna()).split()
        unbeaten = listed(dict.fromkeys(BASELINES[x] for x in names), last="or")
        yield f"On {listed(close)} it beats chance, but is not shown to beat {unbeaten}."
    for task in shared.index[shared == ""]:
        yield f"On {task}, it beats chance in {beating[task]} of its {verdicts.size()[task]} runs."
    shots = evaluated.groupby("task", sort=False).filter(
        lambda own: (own["shots_p_holm"] < SIGNIFICANCE_LEVEL).all()
    )
    if len(moved := shots.groupby("task", sort=False)["shots_gain"].mean()):
        gains = listed(f"{task} by {Number(gain, sign='+')}" for task, gain in moved.items())
        yield f"{'These shots' if (shots['shot_draw'] == 'fixed').any() else 'Shots'} change {gains} points."
    if len(flagged := evaluated.dropna(subset="caution")):
        yield f"Mind the caution (†) on {listed(flagged['task'].unique())}."


def on_comparisons(results: Results) -> list[Finding]:
    """Fine-tuning has findings of its own."""
    summary, changes = results.tables["summary"], results.notable(results.tables["changes"], count=None)
    changes = changes[changes["verdict"].notna() & ~changes["model"].str.fullmatch(FINE_TUNED_NAME)]
    trends, signal = results.tables["trends"], results.tables["signal"]
    ranked = [*on_changes(changes, summary), *on_trends(trends, summary), *on_signal(signal)]
    return [finding for _, finding in sorted(ranked, key=lambda found: found[0])]


def on_standing(results: Results, evaluated: pd.DataFrame) -> Iterator[Finding]:
    """Where the best two models or ways of training stand against chance."""
    lines = results.notable(latest(evaluated))
    names = (re.sub(r"\+seed\d+$", "", x.model) if pd.isna(x.way) else x.way for x in lines.itertuples())
    lines = lines.assign(label=list(map(model_label, lines["task"], names, lines["shots"])))
    sizes = lines.groupby(["label", "task"])["model"].transform("size")
    labels = [x if runs == 1 else f"{x} ({runs} runs)" for x, runs in zip(lines["label"], sizes, strict=True)]
    by_model = list(lines.assign(label=labels).groupby("label", sort=False))
    by_model.sort(key=lambda found: (-found[1]["task"].nunique(), -found[1]["value"].mean()))
    for label, own in by_model[:2]:
        if text := " ".join(standing_sentences(own)):
            yield Finding(label, text)


def now_worse(changes: pd.DataFrame) -> list[str]:
    """What `--fail-if-worse` fails on."""
    lines = changes[(changes["latest"] == 1) & (changes["verdict"] == WORSE)].drop_duplicates(
        [*PAIR, "study_shots"]
    )
    return [
        f"{model_label('', x.model, x.study_shots)} is worse than {x.reference}{with_these_shots(x)}."
        for x in lines.itertuples()
    ]
