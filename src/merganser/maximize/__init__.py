"""Best fits, and a Laplace approximation at each peak of the likelihood."""
