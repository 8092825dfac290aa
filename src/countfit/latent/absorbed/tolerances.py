"""The numerical tolerances of fits with absorbed effects, each with its reason.

Errors of conjugate gradients are weighted sums of squares over the rows, so their tolerances are squares too.
Gains and weights are in units of one row's log-likelihood.
"""

# --- Conjugate gradients ---

# The relative error of the solutions for a Newton step, which the next step corrects.
STEP_ACCURACY = 1e-8
# That of the solutions behind the covariance, which are final.
COVARIANCE_ACCURACY = 1e-15
# The relative squared error that rounding leaves in sums over many rows. No solution can do better.
SQUARED_ROUNDING = 1e-27
# Near the smallest float: it prevents a division by zero, and changes no other number.
TINY = 1e-300
# A pivot below this share of its level's weight is rounding, and the level is redundant.
REDUNDANT = 1e-11
# A level with less weight than this counts as empty, since the inverse would overflow.
LEAST_WEIGHT = 1e-290
# The relative error of each of the two projections that leave the part of the effects that moves no row.
NULL_PART_ACCURACY = 1e-16
# Their least error, as a share of the total weight: the square of the rounding in effects of size one.
NULL_PART_FLOOR = 1e-30
# The relative error of a variance that is found by solving.
VARIANCE_ACCURACY = 1e-13
# What a solution leaves of a column counts as at least this share of what it explains, as less is cancellation.
LEAST_UNEXPLAINED = 1e-10
# A search direction with less than this share of its diagonal's curvature moves no row.
NULL_CURVATURE = 1e-15
# The diagonal preconditioner is given up when its trial steps leave more than this share of the error.
PLAIN_PROGRESS = 1e-2

# --- Aliasing ---

# Cross-products may lose this factor to the effects before the columns are shifted instead.
MOST_CANCELLATION = 1e4
# The squared error of a shifted column must stay well below that at which columns count as aliased.
SHIFT_ACCURACY = 1e-28
# The least such error, as a share of the column's squares: the square of a float's rounding.
SHIFT_FLOOR = 1e-32
# A seed's part that moves no row is real only if it keeps this share of the seed. Less is the solver's error.
JOINT_SHIFT = 1e-4

# --- Estimates at infinity ---

# Directions come from iterative solutions, and move a row by at most about one. A smaller rate is their error.
NEGLIGIBLE_EFFECT_RATE = 1e-8
# An entry of the linear program below this is the error of the directions that it was computed from.
CONSTRAINT_ZERO = 1e-9
# The program moves each separated row by at least a half. Scaling may shrink that by this factor at most, so that it
# stays clear of a negligible rate.
MOST_SHRINKING = 1e5
# The bound on shifts that were solved for. A program free to magnify their error would find rows to move.
INEXACT_BOUND = 1e3
# A ray lowers a function only if it does so by this much, which is well above the program's error.
CLEAR_FALL = 1e-6
# A row's likelihood has a finite limit on one side if its slope far out there is below this.
ZERO_SLOPE = 1e-60
# Steps that don't shrink and gain less than this are a divergence of the mean. Rows must be as near their limit.
SEPARATION_GAIN = 1e-4
# The same for the dispersion, whose likelihood isn't concave, so that the fit may yet turn back.
DISPERSION_GAIN = 1e-9
# Beside very heavy rows, a gain below this share of the total weight is lost in rounding.
HEAVY_ROW_ROUNDING = 1e-10
# A row with less weight than this may be separated.
FAINT_WEIGHT = 1e-7
# So may a row with less than this share of the largest weight.
FAINT_SHARE = 1e-9
# At convergence, a dispersion with less information than this may be at its limit.
FADED_INFORMATION = 1e-8

# --- The modified profile likelihood ---

# The step of a forward difference in a predictor, whose error is about as large, and so is that of rounding.
FOURTH_DERIVATIVE_STEP = 1e-7
# The effects are at their best once a step is below this. It is still taken, which leaves its square.
PROFILED_STEP = 1e-6
# With less than this to gain, the estimates are within its square root of a standard error of the maximum.
MODIFIED_GAIN = 1e-10
