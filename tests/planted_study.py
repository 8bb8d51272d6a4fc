"""A results folder of planted per-model files, on which the real table, figure and report steps run."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from senselens.files import read_csv, read_provenance, sha256, write_csv, write_json, write_provenance
from senselens.files.typed import read_typed
from senselens.interpret.archive import HEAD_SCORES, write_arrays
from senselens.items import Item, read_items, write_items
from senselens.report.page import write_page
from senselens.report.results import Results
from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.subjects import Checkpoint, Run, SeedGroup, Subject
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL
from senselens.stages import STAGES
from senselens.stages.audit.changed_verdicts import changed_verdicts
from senselens.study.study import Tuning
from senselens.tasks.pairs import Pair, write_pairs
from senselens.tasks.suites.means import suites_with_own_mean
from senselens.verdicts.study import Verdicts
from senselens.workflow.report import sections_of

HOSTILE = r"""=<img src=x>$a^$ 5% _&|\x"y'"""
OPTIONS = ("no", "yes", "never", "always")
TABLES = {
    "accuracy": [
        "summary",
        "changes",
        "trends",
        "breaks",
        "category_changes",
        "category_trends",
        "signal",
        "suites",
        "categories",
        "formats",
        "accuracy",
        "comparisons",
        "baselines",
        "predictions",
    ],
    "audit": ("audit", "audit_verdicts"),
    "finetune": ("finetune", "seeds", "training", "transfer", "steps"),
    "robustness": ("robustness", "pairs", "option_order", "prompt_formats"),
    "attention": ("heads",),
    "pruning": ("pruning", "pruning_tests", "importance"),
    "probing": ("probing", "probing_layers", "noise"),
    "patching": ("patching", "patching_checks"),
}


@dataclass
class Planted:
    root: Path
    tunings: dict = field(default_factory=dict)
    roles: dict = field(default_factory=dict)
    checkpoints: dict = field(default_factory=dict)
    reference: str = ""
    seeds: dict = field(default_factory=dict)  # each group's runs or models
    untrained: tuple = ()
    order: list = field(default_factory=list)  # of the models in the config. The others follow by name.
    margins: Margins = Margins(0.01, 0.01)  # noqa: RUF009

    def files(self, *patterns):
        return [path for pattern in patterns for path in sorted(self.root.glob(pattern))]

    def task(self, name, n=100, gold=lambda row: row % 4, question="Is {} so?", part="eval", **facts):
        category = facts.pop("category", lambda row: "")
        items = [
            Item(row, "{q}", {"q": question.format(row)}, OPTIONS, gold(row), category=category(row))
            for row in range(n)
        ]
        path = self.root / f"items/{name}/{part}.jsonl"
        record = {"source": f"{name}.csv", "source_sha256": {"file": "c0ffee"}, "left_out": {}, "items": n}
        record |= {"protocol": {"name": "", "shots": None, "metric": None}, "departures": []}
        write_provenance(path, settings={"limit": None, "sample": None, "seed": 0}, **record | facts)
        write_items(path, items)

    def items(self, task):
        return read_items(self.root / f"items/{task}/eval.jsonl")

    def result(self, path, task, lines, **facts):
        hashed = sha256(self.root / f"items/{task}/eval.jsonl")
        write_provenance(self.root / path, **{"model": {"source": "planted"}, "items_sha256": hashed} | facts)
        write_csv(self.root / path, pd.DataFrame(lines))

    def scores(self, task, model, right, shots=0, half=False, margin=lambda row: 1, size=10**8, **facts):
        """The model is right on the rows in `right`, and elsewhere takes the choice after the right one."""
        lines = [
            {
                "row": item.row,
                "choice": choice,
                "score": -margin(item.row) * (choice != ((item.gold or 0) + (item.row not in right)) % 4),
                "gold": None if item.gold is None else int(choice == item.gold),
                "option_chars": len(option),
                "scored_chars": len(option),
                "option_alone": -abs(choice - 2),
                "scored_bytes": 2,
                "shots": shots,
                "truncated": 0,
                "kind": "choice",
            }
            for item in self.items(task)[:: 1 + half]
            for choice, option in enumerate(item.options)
        ]
        if (step := facts.pop("step", None)) is not None:
            run, _, label = model.rpartition("@")
            self.checkpoints[model] = Checkpoint(Run(run, facts.pop("unit", "step")), label, step, step)
        if half:
            write_items(self.root / f"items/{task}/heldout.jsonl", self.items(task)[::2])
            about_items = read_provenance(self.root / f"items/{task}/eval.jsonl") | {
                "settings": {"part": "heldout"}
            }
            write_provenance(
                self.root / f"items/{task}/heldout.jsonl", **about_items | {"items": len(lines) // 4}
            )
        record = {
            "model": {"source": "planted", "parameters": size} | facts.pop("about", {}),
            "settings": {"shots": shots},
            "scoring_protocol": SCORING_PROTOCOL,
            "items": self.root / f"items/{task}/{'heldout' if half else 'eval'}.jsonl",
        } | ({"items_sha256": "of the half"} if half else {})
        self.result(f"scores/{task}/{model}/k{shots}.csv", task, lines, **record | facts)

    def name_fine_tune(self, task, base, recipe, seed=None, also_on=()):
        tuning = Tuning(base, task, recipe, seed or 0, also_on, base, seed is not None)
        self.tunings[tuning.name] = tuning
        return tuning.name

    def tuned(self, task, base, right, recipe="quick", seed=None, at_chance=False, **facts):
        name = self.name_fine_tune(task, base, recipe, seed, facts.pop("also_on", ()))
        losses = {"training": [1.3, 0.7, 0.2], "validation": [1.2, 0.9, 1.5]}
        curve = [
            {"split": split, "epoch": epoch, "step": 10 * epoch, "loss": loss}
            for split, values in losses.items()
            for epoch, loss in enumerate(values, start=1)
        ]
        record = {
            "training_items": 40,
            "validation_items": facts.pop("held_out", 80),
            "also_in_evaluation": 3,
            "truncated": 0,
        }
        record |= {"best_epoch": 2, "validation_accuracy": 0.5, "validation_loss": 0.9, "chance_loss": 1.39}
        record |= {
            "at_chance": at_chance,
            "curve": curve,
            "settings": {"epochs": 3, "objective": "head"},
            "base": {"score": "linear head"},
            "libraries": {},
            "format_version": 1,
            **facts.pop("training", {}),
        }
        write_json(self.root / f"checkpoints/{name}/training.json", record)
        write_json(self.root / f"fine-tuned/{name}.json", {"folder": self.root / "checkpoints" / name})
        self.scores(task, name, right, **facts)
        return name

    def pairs(self, task, method, answer="same", count=40, **facts):
        golds = {"same": lambda gold: gold, "flipped": lambda gold: (gold + 1) % 4, "unknown": lambda _: None}
        pairs = [
            Pair(
                item,
                replace(
                    item, fields={"q": item.prompt.replace("so", "truly so")}, gold=golds[answer](item.gold)
                ),
                method,
                answer,
                "+ truly",
            )
            for item in self.items(task)[:count]
        ]
        path = self.root / f"pairs/{task}/{method}.jsonl"
        record = {
            "items": 100,
            "tried": 50,
            "changed": count,
            "pairs": count,
            "skipped": {},
            "unsuited": None,
            "tools": {},
        }
        write_provenance(path, settings={"method": method}, **record | facts)
        write_pairs(path, pairs)
        return pairs

    def answers(self, task, model, pairs, changes, **facts):
        """Right before each edit; then another choice, on the first `changes[method]` rows."""
        lines = []
        for pair in pairs:
            row, first = pair.original.row, pair.original.gold or 0
            moved = row < changes.get(pair.method, 0)
            sides = {
                "before": (pair.original.gold, first, 0.9, 2, 0),
                "after": (pair.changed.gold, (first + moved) % 4, 0.4 - row / 200 if moved else 0.8, 2, 0),
            }
            names = ("gold", "prediction", "probability", "alone", "truncated")
            values = {f"{x}_{side}": sides[side][at] for side in sides for at, x in enumerate(names)}
            values |= {f"place_{side}": sides[side][1] for side in sides} | {
                "margin_before": 1,
                "margin_after": 1 - 2 * moved,
            }
            lines.append(
                {"method": pair.method, "row": row, "answer": pair.answer, "edit": pair.edit, "metric": "acc"}
                | values
            )
        self.result(f"robustness/{task}/{model}.csv", task, lines, **facts)

    def heads(self, model):
        table = pd.DataFrame(np.ndindex(2, 3), columns=["layer", "head"]).assign(
            **dict.fromkeys(HEAD_SCORES, 0.1)
        )
        table.loc[4, "induction"], table.loc[2, "previous_token"] = 0.9, 0.8
        write_csv(self.root / f"heads/{model}.csv", table)

    def pruning(self, task, model, random_falls=(0.3, 0.5), **facts):
        falls = [("random", *draw) for draw in enumerate(random_falls)]
        lines = [
            {
                "order": order,
                "seed": seed,
                "fraction": off,
                "heads_off": int(10 * off),
                "row": row,
                "metric": "acc",
            }
            | {"correct": int(row < round(90 - 100 * fall * off)), "cross_entropy": 0.2 + fall * off}
            for order, seed, fall in [*falls, ("most-important", 0, 0.9), ("induction", 0, 0.1)]
            for off in (0, 0.2, 0.5, 0.8)
            for row in range(100)
        ]
        self.result(f"pruning/{task}/{model}.csv", task, [{"order": "random"}], **facts)
        write_csv(self.root / f"pruning/{task}/{model}/outcomes.csv", pd.DataFrame(lines))

    def probes(self, task, model, score, control=0.0, layers=3, **facts):
        """`score` is s_p1 at the last layer. s_p2 is half of it, or undefined where k is 1."""
        height = np.nan if "-k1-" in task else 0.5
        lines = []
        for layer in range(layers):
            grown = score * (layer + 1) / layers
            values = {
                "s_p1": grown,
                "s_p2": grown * height,
                "s_p1_control": control,
                "s_p2_control": 0 * height,
            }
            values |= {"accuracy": 0.3 + score / 2, "accuracy_lost": 0.05}
            ends = {"": 0, "_low": -0.05, "_high": 0.05}
            spread = {
                f"{name}{end}": value + step for name, value in values.items() for end, step in ends.items()
            }
            lines.append({"layer": layer, "shots": 0, "n": 100} | spread)
        self.result(f"probes/{task}/{model}.csv", task, lines, **facts)
        share = np.linspace(0, 1, 20)
        subsets = {"shots": 0, "n": 12, "accuracy": share, "accuracy_lost": 0.1 - share / 10, "metric": "acc"}
        self.result(f"noise/{task}/{model}.csv", task, subsets | {"s_p1": share, "s_p2": share * height})

    def features(self, task, model, **arrays):
        write_arrays(self.root / f"attention/{task}/{model}/k0.npz", arrays, settings={"shots": 0})

    def tables(self, stage):
        return {name: self.root / f"tables/{name}.csv" for name in TABLES.get(stage, ())}

    def group(self, name):
        tuning = self.tunings.get(self.seeds[name][0])
        return SeedGroup(name, tuning and tuning.as_fine_tune(of_group=True))

    def subject(self, name):
        checkpoint, tuning = self.checkpoints.get(name), self.tunings.get(name)
        groups = [
            x for x, seeds in self.seeds.items() if (checkpoint.run.name if checkpoint else name) in seeds
        ]
        group = self.group(groups[0]) if groups else None
        return Subject(
            name, checkpoint, tuning and tuning.as_fine_tune(), group, is_untrained=name in self.untrained
        )

    def scores_files(self, shots="*"):
        files = self.files(f"scores/*/*/k{shots}.csv")
        return sorted(
            files, key=lambda x: self.order.index(x.parent.name) if x.parent.name in self.order else 99
        )

    def manifest(self, benchmarks=()):
        planned = {}
        for path in self.scores_files():
            planned.setdefault(path.parts[-2], {}).setdefault(path.parts[-3], []).append(int(path.stem[1:]))
        roles = {path.name: self.roles.get(path.name, TaskRole()) for path in self.files("items/*")}
        for task, role in roles.items():
            by_answers = (
                role.answer_metric if role.headline_metric == "bits_per_byte" else role.headline_metric
            )
            roles[task] = replace(role, answer_metric=by_answers, is_benchmark=task in benchmarks)
        names = [*planned, *self.tunings, *self.untrained, *(path.stem for path in self.files("heads/*.csv"))]
        reference = (
            self.group(self.reference).mean if self.reference in self.seeds else self.subject(self.reference)
        )
        suites = suites_with_own_mean({role.suite for role in roles.values()})
        subjects = {name: self.subject(name) for name in names}
        return Manifest(subjects, roles, planned, suites, reference if self.reference else None, self.margins)

    def typed(self, stage):
        return self.root / f"verdicts/{stage}.json"

    def verdicts(self):
        self.tabulate("accuracy")
        return read_typed(self.typed("accuracy"), Verdicts)

    def tabulate(self, stage):
        scores = self.scores_files(0 if stage == "finetune" else "*") + self.files("steps/*/*.csv")
        manifest, typed = self.manifest(), self.typed(stage)
        inputs = {
            "accuracy": [self.root / "answers", typed, scores, manifest],
            "finetune": [
                typed,
                self.files("fine-tuned/*"),
                scores,
                self.files("frozen/*/*.csv"),
                self.tunings,
                manifest,
            ],
            "audit": [self.files("audit/*.csv"), scores, manifest, {}],
            "robustness": [self.files("robustness/*/*.csv"), self.files("pairs/*/*l")],
            "attention": [self.files("heads/*.csv"), manifest],
            "pruning": [typed, self.files("pruning/*/*/outcomes.csv"), [], self.margins],
            "patching": [self.files("patching/*/*.csv")],
            "probing": [self.files("probes/*/*.csv"), self.files("noise/*/*.csv")],
        }
        name = {"attention": "heads_table", "pruning": "pruning_table"}.get(stage, f"{stage}_tables")
        step = getattr(import_module(f"senselens.stages.{stage}.tables"), name)
        out = list(self.tables(stage).values())
        if stage == "audit":
            changed_verdicts(out.pop(), *inputs[stage][:3])
        step(out, *inputs[stage])
        return {name: read_csv(path) for name, path in self.tables(stage).items()}

    def draw(self, stage):
        self.tabulate(stage)
        tables = list(self.tables(stage).values())
        inputs = {
            "accuracy": [self.typed(stage)],
            "probing": [
                tables,
                self.files("attention/*/*/*.npz"),
                self.files("noise/*/*.csv"),
                self.manifest(),
            ],
        }
        step = getattr(import_module(f"senselens.stages.{stage}.figures"), f"{stage}_figures")
        step(self.root / "figures" / stage, *inputs.get(stage, [tables, self.manifest()]))
        return self.root / "figures" / stage

    def report(self, *stages, skipped=(), benchmarks=(), failures=()):
        for stage in stages:
            if stage in TABLES and not (self.root / "figures" / stage).exists():
                self.tabulate(stage)
        tables = [path for stage in stages for path in self.tables(stage).values()]
        tables += filter(Path.exists, map(self.typed, stages))
        others = self.files("figures/*", "fine-tuned/*", "models/*", "attention.html", "[!ctev]*/*/**/*.*")
        others += self.files("explanations/*/*", "audit/*.csv")
        files = tables + [path for path in others if "provenance" not in path.name]
        results = Results(self.root, files, self.manifest(benchmarks))
        sections = sections_of([stage.name for stage in STAGES if stage.name in stages], results)
        pages = (self.root / name for name in ("report.html", "summary.txt", "summary.json", "exports"))
        write_page(*pages, results, sections, list(skipped), failures)
        return Page((self.root / "report.html").read_text(encoding="utf-8"))


class Page:
    def __init__(self, html):
        self.soup = BeautifulSoup(html, "html.parser")

    def texts(self, selector):
        return [" ".join(found.get_text().split()) for found in self.soup.select(selector)]

    def rows(self, name):
        lines = self.soup.select(f"table.{name} tbody tr")
        return [[" ".join(cell.get_text().split()) for cell in line.select("td")] for line in lines]

    @property
    def findings(self):
        return self.texts(".findings li")
