"""The search: finding mergers and glitches, telling them apart, and subtracting them."""
