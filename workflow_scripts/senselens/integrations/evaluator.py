"""Scores a model inside any training loop."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from senselens import api
from senselens.errors import NotANumber, NotApplicable, UserError, each_warning_once, warn, whole_number
from senselens.files import digest
from senselens.files.progress import Progress
from senselens.integrations.folder_writer import FolderWriter
from senselens.integrations.ranks import Ranks
from senselens.integrations.task_list import load_tasks, refuse_unknown_settings
from senselens.items import Item
from senselens.models.undisturbed import restoring_random_state
from senselens.scoring.cautions import on_unfitting_items
from senselens.scoring.encode import Encoder
from senselens.scoring.graders import Graded, grade
from senselens.scoring.lm_eval_marks import with_marks
from senselens.scoring.lost_text import warn_if_no_bits
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import merged_scores, scores_table, what_to_ask
from senselens.scoring.token_memory import TokenMemory
from senselens.statistics.estimate import estimate
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import Outcomes
from senselens.tasks.catalogue import SUITES, usual_metric
from senselens.tasks.suites.means import suites_with_own_mean
from senselens.verdicts.suites import suite_outcomes

# A rank's part of one task: tables of scores, or the error that says why there are none.
Share = list[pd.DataFrame] | NotApplicable | NotANumber
GROUPS_BETWEEN_UPDATES = 2  # of the progress bar


def flat_figures(graded: Mapping[str, Graded], suites: Sequence[str]) -> dict[str, float]:
    """Return each task's headline metric and bits per byte, and their means, as a study gives them."""
    in_suites = {task for suite in suites for task in SUITES[suite]}
    averaged = [name for name, grades in graded.items() if grades.metric != BITS and name not in in_suites]

    def of_tasks(by_task: Mapping[str, Outcomes]) -> dict[str, float]:
        return {
            f"eval_{name}_{outcomes.metric}": float(estimate(outcomes).value)
            for name, outcomes in by_task.items()
        }

    def of_means(by_task: Mapping[str, Outcomes], ending: str) -> dict[str, float]:
        means = {"average": {name: by_task[name] for name in averaged}}
        means |= {suite.name: suite_outcomes(suite, by_task) for suite in suites_with_own_mean(suites)}
        return {
            f"eval_{name}{ending}": float(estimate(*by_name.values()).value)
            for name, by_name in means.items()
            if by_name
        }

    headlines = {name: grades.outcomes for name, grades in graded.items()}
    bits = {name: grades.measures[BITS] for name, grades in graded.items() if BITS in grades.measures}
    # A tokenizer that loses text gives some task no bits per byte, and then there is no mean of them either.
    means_of_bits = of_means(bits, f"_{BITS}") if len(bits) == len(graded) else {}
    return of_tasks(headlines) | of_means(headlines, "") | of_tasks(bits) | means_of_bits


class Evaluator:
    """Scores a model during its training, without changing that training.

        evaluate = Evaluator(["core", {"name": "held-out", "text": "val/"}], sample=500, into="evals/new-s0")
        wandb.log(evaluate(model, step=step), step=step)

    `tasks` are names, suites, files, entries as in a config, or what `load_task` returns. `settings` go to
    `load_task`. The folder `into` keeps every item's scores, and a study can list it in place of weights.
    Without `generate`, tasks of written answers give only their bits per byte, which is much faster.

    Under torch.distributed, every rank must make an Evaluator and call it. Each then scores its share.
    """

    def __init__(
        self,
        tasks: Any,
        *,
        into: str | os.PathLike[str] | None = None,
        generate: bool = True,
        **settings: Any,
    ) -> None:
        refuse_unknown_settings(settings, Evaluator)
        api.check_type("into", into, str | os.PathLike | None, "a folder's path")
        self.generate, self.writer = generate, None if into is None else FolderWriter(into)
        self.shown_warnings: set[str] = set()
        # The last model's tokenizer, and its tokens. This reference stops another tokenizer getting its `id`.
        self.tokenizer, self.tokenizer_identity, self.memory = None, tuple[object, ...](), TokenMemory()
        with restoring_random_state(), each_warning_once(self.shown_warnings):
            loaded = load_tasks(tasks, settings)
        self.tasks, self.suites, self.unloaded = loaded.tasks, loaded.suites, loaded.skipped
        self.items_hash = digest(item.prompt for task in self.tasks for item in task.items)
        # The process group may not exist yet, so the launcher's variable tells the rank too.
        if self.writer and not (Ranks().rank or int(os.environ.get("RANK", 0))):
            self.writer.create_folder(self.tasks)

    def __call__(
        self, model: api.Model, step: int | None = None, tokens: int | None = None
    ) -> dict[str, float]:
        """Score the model as it is now, write the scores, and return figures such as `eval_piqa_acc_norm`.

        `model` is what `load_model` returns, and `tokens` the number that it was trained on so far.
        """
        if any(Ranks().gather(bool(self.writer) and step is None)):
            raise UserError("With `into`, each call needs its step: evaluate(model, step=step).")
        step = None if step is None else whole_number("step", step)
        tokens = None if tokens is None else whole_number("tokens", tokens)
        return self.score_and_write(model, step, tokens)

    def score_and_write(
        self, model: api.Model, step: int | None, tokens: int | None = None, planned_steps: int | None = None
    ) -> dict[str, float]:
        """Return the model's figures. Without a `step`, the scores are not written."""
        api.check_type("model", model, api.Model, "what `load_model(net, tokenizer=tokenizer)` returns")
        ranks = Ranks()
        calls, have_folder = zip(*ranks.gather(((step, self.items_hash), bool(self.writer))), strict=True)
        if len(set(calls)) > 1:
            raise UserError("The ranks differ in their `step` or their tasks. Give all of them the same.")
        if any(have_folder) and not have_folder[0]:
            raise UserError("The first rank writes the folder, but only others have `into`. Give it to all.")
        with restoring_random_state(), each_warning_once(self.shown_warnings):
            scorer = self.with_known_tokens(api.current_scorer(model))
            tables, faults = self.score_tasks(model, scorer, ranks)
            missing = self.unloaded | {task: str(fault).rstrip(".") for task, fault in faults.items()}

            def write_call() -> None:
                if self.writer and step is not None and not ranks.rank:
                    self.writer.add_call(scorer, self.tasks, tables, missing, step, tokens, planned_steps)

            ranks.run_everywhere(write_call)
            # The call is written first, so that a study does not take the step before it for the newest.
            if diverged := next((fault for fault in faults.values() if isinstance(fault, NotANumber)), None):
                raise diverged
            metrics = {task.spec.name: usual_metric(task.spec) for task in self.tasks}
            graded = {name: grade(table, metrics[name]) for name, table in tables.items()}
            return flat_figures(graded, self.suites)

    def with_known_tokens(self, scorer: Scorer) -> Scorer:
        """Return the scorer with an encoder that remembers the tokens of earlier calls."""
        if not isinstance(scorer.encoder, Encoder):  # a server tokenises by itself
            return scorer
        if (identity := scorer.encoder.tokenizer_identity) != self.tokenizer_identity:
            self.tokenizer_identity = identity
            self.tokenizer = scorer.encoder.tokenizer
            self.memory = TokenMemory()
        return Scorer(scorer.name, scorer.engine, scorer.encoder.with_memory(self.memory))

    def score_share(self, scorer: Scorer, task: api.Task, items: Sequence[Item], progress: Progress) -> Share:
        """Return the scores of some of a task's items. LAMBADA's words are scored, but not written."""
        asked = what_to_ask(task.items, self.generate and bool(task.items[0].writing))
        needs_alone, tables = usual_metric(task.spec) == "acc_pmi", []
        size = (
            scorer.engine.group // 4 if asked == "writing" else scorer.engine.group * GROUPS_BETWEEN_UPDATES
        )
        try:
            for part in (items[first : first + size] for first in range(0, len(items), size)):
                tables.append(
                    with_marks(scores_table(scorer, part, needs_alone, asked=asked, is_shard=True), part)
                )
                progress.update(len(part))
        except (NotApplicable, NotANumber) as fault:
            return fault
        return tables

    def score_tasks(
        self, model: api.Model, scorer: Scorer, ranks: Ranks
    ) -> tuple[dict[str, pd.DataFrame], dict[str, UserError]]:
        """Return, on every rank, the scores of each task, and why any other task has none."""
        is_shared = ranks.can_share_items(scorer)
        rank_items = [ranks.share_of(task.items) if is_shared else task.items for task in self.tasks]

        def score_rank_items() -> list[Share]:
            total = sum(map(len, rank_items))
            with Progress(
                total=total, desc="evaluating", unit="item", leave=False, delay=3, disable=ranks.rank > 0
            ) as bar:
                return [
                    self.score_share(api.scorer_for(model, scorer, task), task, items, bar)
                    for task, items in zip(self.tasks, rank_items, strict=True)
                ]

        by_rank = ranks.run_everywhere(score_rank_items, scorer.engine)
        tables, faults = {}, dict[str, UserError]()
        for task, *shares in zip(self.tasks, *(by_rank if is_shared else by_rank[:1]), strict=True):
            try:
                tables[task.spec.name] = self.whole_table(task, shares, is_quiet=ranks.rank > 0)
            except (NotApplicable, NotANumber) as fault:
                faults[task.spec.name] = fault
                if isinstance(fault, NotApplicable) and not ranks.rank:
                    warn(f"{task.spec.name} is skipped: {fault}.")
        return tables, faults

    def whole_table(self, task: api.Task, shares: Sequence[Share], is_quiet: bool) -> pd.DataFrame:
        """Return a task's scores from every rank's share, and warn of items that do not fit the model."""
        parts = []
        for share in shares:
            if isinstance(share, UserError):
                raise share
            parts += share
        table = merged_scores(parts, task.items).assign(headline=usual_metric(task.spec))
        if not is_quiet:
            warn_if_no_bits(table, "The model", task.spec.name)
            for caution in on_unfitting_items(table, task.items, task.shots):
                warn(f"On {task.spec.name}, {caution}.")
        return table
