"""Checks of whether a model fits, each a function of a fitted model."""
