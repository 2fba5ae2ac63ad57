"""sbi's masked autoregressive flow."""

import contextlib
import tempfile
import time

import torch
from sbi.inference import NLE
from sbi.neural_nets import likelihood_nn


def plain_flow(inputs, summaries, observed, tried, width, blocks, depth, batch) -> dict:
    """log q at `tried`, and the seconds for a training sample, with sbi's own optimiser."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    theta, x, x_o, theta_o = (
        torch.tensor(each, dtype=torch.float32) for each in (inputs, summaries, observed, tried)
    )
    network = likelihood_nn(
        "maf",
        z_score_theta="none",
        hidden_features=int(width),
        num_transforms=int(blocks),
        num_blocks=int(depth) - 1,  # hidden layers after the first
    )
    with tempfile.TemporaryDirectory() as logs, contextlib.chdir(logs):
        trainer = NLE(density_estimator=network, show_progress_bars=False)
        started = time.perf_counter()
        flow = trainer.append_simulations(theta, x).train(int(batch))
        cost = (time.perf_counter() - started) / (trainer.epoch * len(trainer.train_indices))
    with torch.no_grad():
        log_q = flow.log_prob(x_o.expand(1, len(theta_o), -1), theta_o)[0].numpy()
    return {"log_q": log_q, "cost": cost}
