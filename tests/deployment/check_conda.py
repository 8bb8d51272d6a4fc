"""Every stage in the conda environment of envs/, which needs `conda` on the path: `make test-conda`."""

from small_study import assert_same_tables, make_study, snakemake


def test_a_run_in_conda_gives_the_plain_runs_tables(tmp_path):
    plain, in_conda = (make_study(tmp_path / name) for name in ("plain", "conda"))
    output = snakemake(in_conda, "--sdm", "conda").stdout
    assert "Activating conda environment" in output
    assert (in_conda / "results/report.html").exists()
    snakemake(plain, *(path.relative_to(in_conda) for path in in_conda.glob("results/tables/*.csv")))
    assert_same_tables(plain, in_conda, tolerance=1e-4)
