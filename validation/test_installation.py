"""The main job from fresh installations, outside the checkout. They take the last commit."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests import support

PROJECT = tomllib.loads((support.ROOT / "pyproject.toml").read_text())["project"]
NEWEST = os.environ.get("NEWEST_PYTHON")
OPEN_WITH_ARVIZ = """
import arviz
print(arviz.__version__, float(arviz.ess(arviz.from_netcdf("run/posterior.nc"))["chirp_mass"]))
"""
USE_THE_EXTRAS = """
import merganser.adapters.numpyro
from merganser.adapters.bilby import to_result
from merganser.parallel import gathered
from merganser.pipeline.cluster import workers

assert to_result(merganser.load_result("run")).log_bayes_factor > 1e4
with workers(1, "cpu") as spread:
    assert gathered(spread, abs, [-1, 2]) == [1, 2]
"""


def installed(python, folder, *requirements):
    """A function that runs a program of a new environment in its folder, and gives the output."""
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(program, *arguments):
        command = [folder / "venv/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    run("pip", "install", "--quiet", *requirements)
    return run


def assert_the_main_job_passes(run, folder):
    assert run("merganser", "--version") == f"merganser {PROJECT['version']}\n"
    run("merganser", "infer", shutil.copy(support.SANGRIA_FILE, folder), "--out", "run")
    summary = json.loads((folder / "run/summary.json").read_text())
    print(summary["versions"], summary["importance_efficiency"])
    assert summary["verdict"] == "passed"
    assert (folder / "run/report.html").read_text().count("<img") == 9
    run("merganser", "export", "run", "--out", "draws.csv")


def test_a_wheel_with_the_lowest_versions_allowed(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path]
    subprocess.run([*build, support.ROOT], check=True)
    extras = [PROJECT["optional-dependencies"][x][0] for x in ("bilby", "dask", "eryn", "numpyro")]
    lowest = [x.split(",")[0].replace(">=", "==") for x in (*PROJECT["dependencies"], *extras)]
    run = installed(sys.executable, tmp_path, *tmp_path.glob("*.whl"), *lowest)
    assert_the_main_job_passes(run, tmp_path)
    run("python", "-c", f"{USE_THE_EXTRAS}import merganser.adapters.eryn")


@pytest.mark.skipif(not NEWEST, reason="needs NEWEST_PYTHON=program")
def test_git_on_the_newest_python_with_arviz_1_and_the_extras(tmp_path):
    project = f"merganser[bilby,dask,numpyro] @ git+{support.ROOT.as_uri()}"
    run = installed(NEWEST, tmp_path, project, "arviz>=1")
    assert_the_main_job_passes(run, tmp_path)
    version, size = run("python", "-c", OPEN_WITH_ARVIZ).split()
    assert version.startswith("1.")
    assert float(size) > 10_000
    run("python", "-c", USE_THE_EXTRAS)
