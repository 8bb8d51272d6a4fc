"""Logs that the installed Inspect writes, with several epochs."""

import shutil
from math import comb
from pathlib import Path

import pytest

from stored_study import compare

pytest.importorskip("inspect_ai")
EPOCHS, ITEMS = 3, 8


def run_inspect(into, is_right, numbers=range(ITEMS), question="Is {} a number?", **settings):
    """`is_right` takes a question's number and the epoch."""
    from inspect_ai import Epochs, Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import Score, match, mean, scorer
    from inspect_ai.solver import solver

    @solver
    def planted():
        async def solve(state, _):
            answer = "yes" if is_right(state.metadata["number"], state.epoch) else "no"
            state.output = ModelOutput.from_content("mockllm/model", answer)
            return state

        return solve

    @scorer(metrics={"*": [mean()]})
    def judge():
        async def score(state, _):
            return Score(value={"style": state.metadata["number"] + len(state.output.completion) / 2})

        return score

    samples = [Sample(question.format(n), target="yes", metadata={"number": n}) for n in numbers]
    task = Task(
        samples, solver=planted(), scorer=[match(), judge()], name="quiz", epochs=Epochs(EPOCHS, "mean")
    )
    if "{}" not in question:  # As for an agent, only the id tells the samples apart.
        for sample in samples:
            sample.id = f"task-{sample.metadata['number']}"
    return eval(task, model="mockllm/model", log_dir=str(into), display="none", **settings)[0]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder / "data"))
        return folder, {
            "old": run_inspect(folder / "old", lambda number, epoch: number % 4 >= epoch),
            "new": run_inspect(
                folder / "new",
                lambda number, epoch: number % 4 >= epoch,
                range(ITEMS)[::-1],
                log_format="json",
            ),
            **{
                f"agent-{first}": run_inspect(
                    folder / f"agent-{first}", lambda n, _: n < 2, range(first, 4), "Fix it."
                )
                for first in (0, 2)
            },
            "failed": run_inspect(folder / "failed", lambda number, _: 1 / number),
        }


@pytest.fixture(autouse=True)
def study_folder(logs, tmp_path, monkeypatch):
    for name in logs[1]:
        shutil.copytree(logs[0] / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)


def test_the_means_are_inspects_own_and_pass_at_k_is_over_items(logs):
    figures = compare("old").accuracy.set_index("metric")
    for score in logs[1]["old"].results.scores:
        (stated,) = (x.value for name, x in score.metrics.items() if name != "stderr")
        assert figures.loc[score.name, "value"] == pytest.approx(stated)
    expected = sum(1 - comb(EPOCHS - right, 2) / comb(EPOCHS, 2) for right in range(4)) / 4
    assert figures.loc["pass@2", "value"] == pytest.approx(expected) and (figures["n"] == ITEMS).all()


def test_samples_in_another_order_and_format_are_paired_by_their_content():
    (line,) = compare("old", "new").changes.query("task == 'quiz'").itertuples()
    assert (line.n, line.difference, line.fixed, line.broken) == (ITEMS, 0, 0, 0)


def test_samples_with_the_same_input_are_paired_by_their_ids():
    (line,) = compare("agent-0", "agent-2").changes.query("task == 'quiz'").itertuples()
    assert (line.n, line.difference) == (2, 0)


def test_a_score_without_marks_has_no_direction():
    assert "--higher-is-better style" in compare("old", "new", "--metric", "style").text


def test_a_failed_run_and_a_cut_off_log_are_refused():
    assert "inspect eval-retry" in compare("old", "failed", status=1)
    (path,) = Path("old").glob("*.eval")
    path.write_bytes(path.read_bytes()[:-200])
    assert "is cut off or damaged" in compare("old", status=1)
