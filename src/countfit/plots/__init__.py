"""Figures of a fit. Each plot is a function that draws an Estimate on a Matplotlib Axes."""
