"""The how-to on comparing ways of training, as it is written: a part of `make test-verdicts`."""

import subprocess
import sys

from senselens.files import read_csv
from small_study import ROOT, SENSELENS
from test_manual import blocks


def test_the_worse_mix_is_worse_and_the_same_mix_is_not(tmp_path):
    page = ROOT / "docs/how-to/ablation.md"
    subprocess.run(
        [sys.executable, "-c", *blocks(page, "python")], cwd=tmp_path, check=True, capture_output=True
    )
    (tmp_path / "config.yaml").write_text(blocks(page, "yaml")[0])
    assert subprocess.run([SENSELENS, "run", "--cores=2", "--fail-if-worse"], cwd=tmp_path).returncode == 3
    changes = read_csv(tmp_path / "results/tables/changes.csv").query("reference == 'clean'")
    verdicts = changes.groupby("model")["verdict"].agg(set)
    assert verdicts["noisy"] == {"worse"} and verdicts["again"] <= {"same", "unclear"}
