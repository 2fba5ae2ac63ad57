"""Many-chain MCMC with mode jumps, importance weights and evidence, for any log-density."""

from merganser.runtime import configure_jax

configure_jax()
