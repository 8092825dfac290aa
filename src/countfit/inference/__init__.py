"""Tests, intervals and comparisons, as functions of a fitted model."""
