"""Random effects in the first predictor, integrated out by Laplace's method or adaptive quadrature.

The effects of each level are b = root u, with u standard normal, so that `root root'` is their covariance: `root` is
the covariance factor, as in Bates, Maechler, Bolker and Walker (2015). Over all grouping factors there are R random
columns and Q effects, and the covariance factor has V free coordinates.
"""
