"""A model's rows, from data that come in pieces."""
