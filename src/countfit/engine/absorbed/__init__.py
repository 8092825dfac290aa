"""Fixed effects that are fitted with the coefficients, but never become columns.

The levels of all factors, the largest factor's first, number L. D is their matrix of indicators.
"""
