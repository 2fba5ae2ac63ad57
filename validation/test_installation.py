"""The main job from fresh installations, outside the checkout. They take the last commit."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

from tests import support

PROJECT = tomllib.loads((support.ROOT / "pyproject.toml").read_text())["project"]
OPEN_WITH_ARVIZ = """
import arviz
print(float(arviz.ess(arviz.from_netcdf("run/posterior.nc"))["chirp_mass"]))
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


def installed(folder, *requirements):
    """A function that runs a program of a new environment in its folder, and gives the output."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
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


def test_a_wheel(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path]
    subprocess.run([*build, support.ROOT], check=True)
    assert_the_main_job_passes(installed(tmp_path, *tmp_path.glob("*.whl")), tmp_path)


def test_git_with_arviz_and_the_extras(tmp_path):
    run = installed(
        tmp_path, f"merganser[bilby,dask,numpyro] @ git+{support.ROOT.as_uri()}", "arviz"
    )
    assert_the_main_job_passes(run, tmp_path)
    assert float(run("python", "-c", OPEN_WITH_ARVIZ)) > 10_000
    run("python", "-c", USE_THE_EXTRAS)
