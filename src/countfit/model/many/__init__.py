"""One model for each group of rows, or for each of many responses."""
