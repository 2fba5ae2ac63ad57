"""The experiment that merganser grew from: a narrow prior around Spritz mbhb1, and one day of data.

Three networks meet the same data. Each figure in runs/original shows what a change buys.
- original: a plain MAF on noisy summaries, in physical parameters, from 20,000 + 2,000 sources;
- observed: the same MAF in observed coordinates, on as many sources from around the peak;
- located: the default, with a location layer, on the original's own simulations.
"""

import tomllib
from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure

import merganser

HERE, OUT = Path(__file__).parent, Path("runs/original")
PRIOR = tomllib.loads((HERE / "narrow-prior.toml").read_text())
SAMPLER = {"sampler": {"effective_samples": 1000, "chains": 32}}
EPOCH = 11_526_900
SHOWN = "chirp_mass", "mass_ratio", "luminosity_distance", "ecliptic_latitude", "coalescence_time"

models = {"original": OUT / "original.h5", "located": OUT / "located.h5"}
for path, design in zip(models.values(), ("physical", "located"), strict=True):
    config = PRIOR | {"network": {"design": design}}
    merganser.train(path, config=config, keep=OUT / "simulations", force=True)

located = merganser.load_model(models["located"])
source = {name: float(x[0]) for name, x in located.draw(1, np.random.default_rng(1)).items()}
recipe = {"start": 11_430_000, "duration": 108_000, "sources": [source]}
files = {
    "a validation source": merganser.simulate(
        OUT / "validation.h5", config={"simulation": recipe}, force=True
    ),
    "the Spritz-style file": HERE / "spritz-style.h5",
    "our simulation of it": merganser.simulate(
        OUT / "ours.h5", like=HERE / "spritz-style.h5", force=True
    ),
}
zoomed = {"network": {"design": "observed"}, "training": {"simulations": 11_000, "max_rounds": 2}}
ways = {
    "exact": {"config": PRIOR | SAMPLER, "likelihood": "exact"},
    "original": {"config": SAMPLER, "model": models["original"]},
    "observed": {"config": PRIOR | SAMPLER | zoomed},
    "located": {"config": SAMPLER, "model": models["located"]},
}

posteriors = Figure(figsize=(16, 9), layout="constrained")
for row, (title, data) in zip(posteriors.subplots(3, len(SHOWN)), files.items(), strict=True):
    for way, options in ways.items():
        result = merganser.infer(data, OUT / way, waveform="IMRPhenomD", force=True, **options)
        efficiency = result.summary["importance_efficiency"]
        print(f"{title}, {way}: {result.verdict}, efficiency {efficiency:.2%}")
        assert way == "original" or efficiency > 0.5
        for axes, name in zip(row, SHOWN, strict=True):
            draws = result.posterior[name].values.ravel() - EPOCH * (name == "coalescence_time")
            axes.hist(draws, 30, density=True, histtype="step", label=f"{way}: {efficiency:.0%}")
            axes.set(xlabel=name.replace("coalescence_time", f"time − {EPOCH:,} s"), yticks=[])
    row[0].set_ylabel(title)
    row[-1].legend(title="efficiency", loc="upper left", bbox_to_anchor=(1, 1))
posteriors.savefig(OUT / "posteriors.png")

training = Figure(figsize=(15, 4.5), layout="constrained")
spectrum, signal, losses = training.subplots(1, 3)
spectrum.loglog(np.arange(1, 97), np.sqrt(located.history.variance[:96]))
spectrum.set(xlabel="principal component", ylabel="standard deviation, in noise units")

emulator = merganser.WaveformEmulator(located)
series = np.asarray(emulator.in_time()({name: np.array([x]) for name, x in source.items()}))[0, 0]
seconds = emulator.times - source["coalescence_time"]
with h5py.File(files["a validation source"]) as file:
    simulated = file["sky/tdi"][:, 0]
a = (simulated["Z"] - simulated["X"]) / np.sqrt(2)
signal.plot(simulated["t"] - source["coalescence_time"], a, lw=4, alpha=0.4, label="simulated")
signal.plot(seconds, series, lw=1, label="reconstructed")
signal.legend()
title = f"Residual SNR² of reconstructions: {np.median(emulator.errors()):.2g}"
signal.set(xlabel="seconds after the merger", xlim=(-1500, 700), ylabel="A", title=title)

for way, path in {"original": models["original"], "observed": OUT / "observed/model.h5"}.items():
    flow = merganser.load_model(path).history.flow
    (line,) = losses.plot(1 + np.arange(len(flow.training)), flow.training, label=way)
    losses.plot(flow.validation, "--", color=line.get_color())
losses.set(xlabel="epoch", ylabel="−log q; validation dashed")
losses.legend()
training.savefig(OUT / "training.png")
