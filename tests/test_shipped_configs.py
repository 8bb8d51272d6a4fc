"""The demo, the studies and the environments that come with the project."""

import pytest
import yaml

from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.workflow.read_config import read_config
from small_study import ROOT, planned


def test_the_constraints_and_the_conda_environment_agree():
    pins = yaml.safe_load((ROOT / "envs/senselens.yaml").read_text())["dependencies"][-1]["pip"]
    assert set(pins) <= set((ROOT / "envs/constraints.txt").read_text().splitlines())


def test_the_demo_has_work_in_every_stage():
    demo = build_study(read_config([ROOT / "config.yaml"], {}), STAGES)
    assert demo.chosen_stages == [stage.name for stage in STAGES] and all(map(demo.cases, demo.chosen_stages))


def test_the_papers_study_passes_a_dry_run(tmp_path):
    plan = planned(tmp_path, "--configfile", ROOT / "studies/paper.yaml")
    assert plan["fine_tune"] == 6 * (3 * 3 + 2)
    assert plan["score_shard"]


def test_the_probe_papers_grid_passes_a_dry_run(tmp_path, shared):
    plan = planned(
        tmp_path, "--configfile", ROOT / "studies/probing.yaml", "--config", f"data_dir={shared}/data"
    )
    assert plan["run_probes"] == 2 * 8 + 14 + 14 + 12


@pytest.mark.parametrize("path", sorted((ROOT / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_study_is_valid(path, tmp_path):
    built = build_study(read_config([path], {"data_dir": str(tmp_path)}), STAGES)
    assert all(built.cases(stage) for stage in built.config.stages)
