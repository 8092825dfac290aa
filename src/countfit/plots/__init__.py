"""Figures of a fit. Each plot is a function that draws a fitted model on a Matplotlib Axes."""
