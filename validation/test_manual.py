"""Every snippet of the manual, page by page, in a folder that holds the examples."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import dask_jobqueue
import pytest
from distributed import LocalCluster

from merganser.pipeline.configuration import load_settings
from tests import support
from tests.bricks import write_bricks

PAGES = [page for page in sorted(support.ROOT.glob("docs/*.md")) if "```" in page.read_text()]
#: The LDC's and Mojito's releases cannot be distributed, so files in their layouts stand in.
STAND_INS = {"spritz.h5": support.SPRITZ_FILE, "sangria.h5": support.SANGRIA_FILE}


class OneWorker(LocalCluster):
    """Stands in for Slurm. tests/test_cluster.py checks the job script."""

    def __init__(self, **_):
        super().__init__(n_workers=1, threads_per_worker=1, dashboard_address=None)

    def scale(self, *counts, jobs=None):
        return super().scale(*counts or [1])


def snippets(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())


def shell(code, **environment):
    subprocess.run(["bash", "-ec", code], env=os.environ | environment, check=True)


def test_the_readme_in_a_fresh_clone(tmp_path, monkeypatch):
    """All but `make test`, which CI runs."""
    subprocess.run(["git", "clone", "--quiet", support.ROOT, tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    code = "".join(code for _, code in snippets(support.ROOT / "README.md"))
    shell(re.sub(r"(?m)^make test.*", "", code), PYTHONPATH="")
    assert list(tmp_path.glob("runs/*/report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_snippets(page, tmp_path, monkeypatch):
    """A TOML snippet whose first line is `# NAME.toml` is saved under that name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", OneWorker)
    for name, target in (STAND_INS | {"examples": support.ROOT / "examples"}).items():
        Path(name).symlink_to(target)
    write_bricks(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for language, code in snippets(page):
        if language == "toml":
            load_settings(tomllib.loads(code))
            if name := re.match(r"# (\S+\.toml)\n", code):
                Path(name[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language != "mermaid":
            assert language == "sh"
            shell(code, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
