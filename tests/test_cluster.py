"""Work on real Dask worker processes."""

import os
import re
import signal
from functools import partial

import numpy as np
import pytest
from dask_jobqueue import SLURMCluster
from distributed import LocalCluster

import merganser
from merganser.pipeline.cluster import workers
from tests import support


def square_but_die_once(marker, item):
    if item == 5 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return item**2


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_repeats_nothing(tmp_path):
    local = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with local, workers(local.scheduler_address, "auto") as spread:
        results = list(spread(partial(square_but_die_once, tmp_path / "died"), range(12)))
    assert (tmp_path / "died").exists()
    assert sorted(results) == [(item, item**2) for item in range(12)]


@pytest.mark.parametrize(("cluster", "message"), [("0", "1 to"), ("nonsense://", "No Dask")])
def test_a_bad_cluster_is_named(cluster, message, tmp_path):
    with pytest.raises(merganser.InputError, match=message):
        merganser.calibrate(tmp_path, cluster=cluster)


def test_the_slurm_recipe_makes_a_job_script():
    page = (support.ROOT / "docs/toolkit.md").read_text()
    call = re.search(r"with (SLURMCluster\(.*?\)) as", page, re.DOTALL)[1]
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with eval(call, {"SLURMCluster": partial(SLURMCluster, scheduler_options=loopback)}) as slurm:
        assert "--nthreads 1" in slurm.job_script()


@pytest.mark.slow
def test_all_mergers_do_not_depend_on_the_workers(tmp_path):
    first = support.SOURCE._replace(coalescence_time=8e4)
    second = first._replace(chirp_mass=1.5e6, coalescence_time=1.7e5)
    recipe = {"simulation": {"duration": 1.8e5, "sources": [first._asdict(), second._asdict()]}}
    data = merganser.simulate(tmp_path / "data.h5", config=recipe)
    config = {"waveform": "IMRPhenomD", "sampler": {"effective_samples": 1000, "chains": 32}}
    alone, spread = (
        merganser.infer(data, tmp_path / str(count), all=True, config=config, cluster=count)
        for count in (None, 2)
    )
    assert len(alone.mergers) == 2
    for ours, theirs in zip(alone.mergers, spread.mergers, strict=True):
        np.testing.assert_array_equal(ours.posterior["chi_1"], theirs.posterior["chi_1"])
