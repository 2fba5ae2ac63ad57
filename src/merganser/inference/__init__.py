"""From the peaks to a verdict: rounds, sampling, reweighting and checks."""
