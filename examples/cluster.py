"""Training and a campaign on two Dask workers. For Slurm, see docs/toolkit.md."""

from pathlib import Path

import merganser

HERE, OUT = Path(__file__).parent, Path("runs/cluster")

# Workers import this file, so the work must stand behind this guard.
if __name__ == "__main__":
    model = OUT / "narrow.h5"
    print(merganser.train(model, config=HERE / "narrow-prior.toml", cluster=2, force=True))
    campaign = merganser.calibrate(OUT, injections=2, model=model, cluster=2, force=True)
    print({key: campaign[key] for key in ("injections", "failures", "median_efficiency")})
    assert not campaign["failures"]
