"""Effects that are estimated beside the coefficients: none, absorbed or random."""
