"""Finding mergers and glitches, telling them apart, and subtracting them."""
