"""Train one model on a prior, then use it on a file and in a small campaign."""

from pathlib import Path

import merganser

HERE, OUT = Path(__file__).parent, Path("runs/reuse")

print(merganser.train(OUT / "narrow.h5", config=HERE / "narrow-prior.toml", force=True))

result = merganser.infer(HERE / "spritz-style.h5", OUT / "run", model=OUT / "narrow.h5", force=True)
print(result.verdict, {key: result.summary[key] for key in ("importance_efficiency", "reasons")})
assert result.verdict == "passed"

campaign = merganser.calibrate(OUT / "campaign", injections=2, model=OUT / "narrow.h5", force=True)
print({key: campaign[key] for key in ("failures", "median_efficiency", "mean_seconds")})
assert not campaign["failures"]
