import numpy as np
import pytest
from filelock import FileLock
from jaxtyping import install_import_hook

from tests import shapes

# The hook reaches only what is imported after it.
install_import_hook(
    ["merganser.lisa", "merganser.neural", "merganser.sampling"], f"{shapes.__name__}.enforced"
)

from tests import support  # noqa: E402


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def run(tmp_path_factory, worker_id):
    """The folder of the command's run on a blind copy of the Consortium-made example.

    Workers share it.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "job"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "summary.json").exists():
            infer_blind(folder)
    return folder


def infer_blind(folder):
    folder.mkdir(exist_ok=True)
    data = support.blind_copy(support.SPRITZ_FILE, folder / "blind.h5")
    with support.start("infer", data, "--out", folder, "--seed", "5") as process:
        output, log = process.communicate()
    assert process.returncode == 0, output + log
    assert "Verdict: passed" in output
    assert all(line.split()[1] == "s" for line in log.splitlines()), log
