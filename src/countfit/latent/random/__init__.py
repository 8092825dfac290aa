"""Random effects in the first predictor, integrated out by Laplace's method or adaptive quadrature.

The effects of each level are b = root u, with u standard normal, so that `root root'` is their covariance.
Over all grouping factors there are R random columns and Q effects.
"""
