"""What a fit says about the data's own columns: ratios, marginal means and average effects."""
