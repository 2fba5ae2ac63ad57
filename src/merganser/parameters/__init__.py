"""The parameter space, its prior, and the coordinates that suit the posterior."""
