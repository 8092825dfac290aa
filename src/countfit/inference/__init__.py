"""Tests, intervals and comparisons, as functions of an Estimate."""
