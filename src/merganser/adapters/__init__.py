"""A model's likelihood and prior for other samplers. Each module needs its own library."""
