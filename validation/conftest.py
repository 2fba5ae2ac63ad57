import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import xarray as xr

import merganser
from tests import support

MAKER_NEEDS = "lalsuite", "lisagwresponse", "lisaorbits", "mojito", "pytdi"


def pytest_addoption(parser):
    parser.addoption("--reference", type=Path, help="A folder of independent data and results.")
    parser.addoption("--keep", type=Path, help="Keep long runs here, and resume them from here.")


@pytest.fixture(scope="session")
def keep(request, tmp_path_factory):
    folder = request.config.getoption("keep") or tmp_path_factory.mktemp("keep")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def reference(request):
    return request.config.getoption("reference") or pytest.skip("needs REFERENCE=folder")


@pytest.fixture(scope="session")
def blind_run(reference, tmp_path_factory):
    """The summary and the draws of `infer` on a reference file without its truth."""

    @cache
    def run(name, likelihood="neural", band=None, waveform=None):
        folder = tmp_path_factory.mktemp(name)
        data = support.blind_copy(reference / f"ldc/{name}.h5", folder / "blind.h5")
        config = {"data": {"band": band}, "noise": {"model": "analytic"}} if band else None
        result = merganser.infer(
            data, folder, likelihood=likelihood, waveform=waveform, config=config
        )
        return result.summary, result.posterior and xr.load_datatree(folder / "posterior.nc")

    return run


@pytest.fixture(scope="session")
def make(reference, keep):
    """The files of a case. The maker needs an older NumPy, so it has its own environment."""
    python = keep / "maker/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *MAKER_NEEDS], check=True)

    def files(case):
        if not any(keep.glob(f"{case.stem}.*h5")):
            subprocess.run([python, reference / "mojito/make_data.py", keep, case], check=True)
        return sorted(keep.glob(f"{case.stem}.*h5"))

    return files
