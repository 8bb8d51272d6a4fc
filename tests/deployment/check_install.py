"""The package installed outside the checkout, from a wheel and from the last commit: `make test-install`."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from senselens.files import read_csv
from small_study import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_run_build_the_table_and_the_report(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    python, senselens = tmp_path / "env/bin/python", tmp_path / "env/bin/senselens"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement], check=True
    )
    # The libraries are borrowed. A folder named in a .pth file brings none of its own, so not the checkout.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    folder = tmp_path / "an empty folder"
    folder.mkdir()
    found = subprocess.check_output([python, "-c", "import senselens; print(senselens.__file__)"], cwd=folder)
    assert Path(found.decode().strip()).is_relative_to(packages)
    subprocess.run([senselens, "init"], cwd=folder, check=True)
    small = ["models=tiny-neo", "tasks=starter-choice", "stages=accuracy"]
    subprocess.run([senselens, "run", "--cores", "2", "--config", *small], cwd=folder, check=True)
    assert set(read_csv(folder / "results/tables/accuracy.csv")["n"]) == {60}
    assert "tiny-neo" in (folder / "results/report.html").read_text()
