"""The numerical tolerances that several checks share."""

# A row with a variance below this is at a limit, and adds nothing to any statistic.
AT_LIMIT = 1e-15
# A row with a leverage this near one is fitted exactly whatever its response, so it has no residual to judge.
FITTED_EXACTLY = 1e-9
# The floor of a divisor, so that a quantity which is zero gives zero and not NaN.
TINY = 1e-300
