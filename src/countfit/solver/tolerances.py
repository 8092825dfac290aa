"""The solver's numerical tolerances, each with its reason.

Gains, decrements and curvatures are in units of one row's log-likelihood, and the size of a step is the most that
it changes a linear predictor, unless a comment says otherwise.
"""

# --- Newton's method ---

# Convergence. The last step is taken without another pass, so the remaining error is about the square of this.
STEP_TOLERANCE = 1e-6
# A gain or a curvature below this is zero for every purpose.
NEGLIGIBLE_GAIN = 1e-40
# The relative rounding error of a log-likelihood that is summed over many rows.
VALUE_ROUNDING = 1e-12
# The absolute error allowed besides, for a sum near zero whose terms are not.
ROW_ROUNDING = 1e-9
# Steps that have stopped shrinking can be rounding error only if their decrement is below this.
STALLED_GAIN = 1e-9
# They are rounding error if they keep turning and are shorter than this. A longer one may be a divergence.
STALLED_STEP = 1e-3
# Longer ones are rounding error if they keep turning and their decrement is below this.
TURNING_GAIN = 1e-15
# Short ones need not turn if their decrement is below this: they are too small to change the coefficients.
UNCHANGING_GAIN = 1e-20
# Nor need long ones, if such a decrement also changes by less than this share of itself.
LEVEL_DECREMENT = 0.01
# Armijo's condition: a step must gain this share of what its slope promises.
SUFFICIENT_GAIN = 1e-4
# The last step is taken unchecked only if it is shorter than this. A longer one gains nothing.
LONGEST_FINAL_STEP = 1e-2
# Curvatures are judged against their rows' own, but at least against this, so that underflow counts as none.
LEAST_REFERENCE_CURVATURE = 1e15 * NEGLIGIBLE_GAIN
# An eigenvalue of the scaled information up to this is rounding, and its direction is not estimable.
NULL_EIGENVALUE = 1e-11
# One below minus this is clearly negative, so the stationary point is a saddle.
SADDLE_EIGENVALUE = 1e-7
# Convergence after a start from samples. The information is that of the last step but one, and at this step it no
# longer shows which sample led there.
SAMPLED_TOLERANCE = 1e-8
# Two maxima whose values differ by less than this are the same one.
SAME_MAXIMUM = 1e-7
# An information on log(theta) below this leaves room for a higher maximum; none was seen above half of it.
VAGUE_DISPERSION = 5.0

# --- Estimates at infinity ---

# A search for a limit that found none is repeated once the gain has fallen to this share.
SEARCH_AGAIN = 1e-3
# A coordinate whose information is below this has gone so far out that its derivatives have vanished.
VANISHED_CURVATURE = 1e-12
# At convergence, a row counts as at its limit if its log-likelihood is within this of it.
NEAR_LIMIT_CONVERGED = 1e-6
# In a concave likelihood, a limit is sought once the gain is below this: any that is found is the supremum.
CONCAVE_GAIN = 0.05
# A row then counts as heading for its limit from as far away as this.
NEAR_LIMIT_CONCAVE = 0.5
# In another likelihood the search waits for this gain, since the fit may yet leave the plateau.
PLATEAU_GAIN = 1e-6
# It waits for this one where the information isn't positive definite, which is a sign of that.
INDEFINITE_PLATEAU_GAIN = 1e-16
# On such a plateau, a row must be within this of its limit.
NEAR_LIMIT_PLATEAU = 1e-4
# Directions are scaled to move a predictor by at most one, so a smaller rate than this is rounding.
NEGLIGIBLE_RATE = 1e-11
# The same for the extreme rays of the recession cone, which come from a linear program and are less exact.
NEGLIGIBLE_RAY_RATE = 1e-8
# A row's likelihood has levelled off if its slope at the limit is below this.
LEVEL_SLOPE = 1e-11
# The cone's constraints have a largest entry of one, so a product below this is rounding.
CONE_ZERO = 1e-10
# An interior direction must clear each constraint by this share of its size. It also bounds moves around it.
INTERIOR_MARGIN = 1e-3
# A projection on the cone that is shorter than this is its vertex.
CONE_VERTEX = 1e-8
# A direction violates a constraint only beyond this, which allows for the linear program's error.
CONE_VIOLATION = 1e-8
# The feasibility tolerance of HiGHS, tighter than its default so that its errors stay below those above.
SIMPLEX_FEASIBILITY = 1e-9
# The looser one of the second attempt, by an interior-point method.
INTERIOR_POINT_FEASIBILITY = 1e-7
# Constraints whose fingerprints agree to this many decimals are repeats.
FINGERPRINT_DIGITS = 13

# --- Aliasing and hypotheses ---

# A column is aliased when its residual on the earlier ones is below this share of its norm.
ALIASED = 1e-11
# The relative rounding error of a combination of columns.
COLUMN_ROUNDING = 1e-14
# The share of a column's squared centre that is added to its size, as centring may have left only rounding.
CENTRING_ROUNDING = 1e-13
# An entry of a null direction below this share of the largest is rounding.
NULL_ENTRY = 1e-13
# A hypothesis ties two coordinates only if one moves the other by more than this share, which is rounding.
UNCOUPLED = 1e-14
# Near the smallest float: it prevents a division by zero, and changes no other number.
TINY = 1e-300
# A contrast whose slopes are all below this can't be moved, and gives no start.
FIXED_CONTRAST = 1e-9
# A column is constant if the size of its mean is within this share of that of its largest value.
CONSTANT_COLUMN = 1e-10

# --- Starting values ---

# A row belongs to a rare level if a direction that the sample misses moves it by more than this.
RARE_ROW_RATE = 1e-8
# The relative ridge in the least squares for constant predictors, whose sample may leave columns collinear.
CONSTANT_START_RIDGE = 1e-10
# The least diagonal for that ridge, so that an empty column gets one too.
LEAST_DIAGONAL = 1e-100
# A start must keep every row this far inside a bounded domain, in typical predictors.
START_SLACK = 1e-8
# The fit to a sample stays this far inside, to leave room for the rows that it lacks.
SAMPLE_SLACK = 1e-3

# --- Links with a bounded domain. A row's slack is its distance from the bound, in typical predictors ---

# No step takes a row nearer to the bound than this.
LEAST_SLACK = 1e-9
# A row with less slack than this is on the bound already, and no longer constrains a step.
ON_BOUND_SLACK = 1e-15
# The least scaled curvature in a step's quadratic program, which keeps it strictly convex.
LEAST_PROGRAM_CURVATURE = 1e-12
# That program's error must be far below the least slack.
PROGRAM_FEASIBILITY = LEAST_SLACK / 1e3
# A row that the steps leave with less slack than this becomes an active constraint.
ACTIVATING_SLACK = 10 * LEAST_SLACK
# A row with less slack than this is on the bound, but for rounding.
ACTIVE_TOLERANCE = 0.3 * LEAST_SLACK
# Steps along the bound converge slowly. Below this gain, its rows are made active constraints.
CRAWLING_GAIN = 1e-11
# The cost of moving, against a gain of one for slack, in the search for a valid start: it only breaks ties.
MOVE_COST = 1e-7
# If the widest slack that all rows can have is below this, there is no valid start.
NO_INTERIOR = 1e-9
# A row's likelihood has a pole on a bound if its slope, just inside, times that distance exceeds this.
POLE = 1e-12
# The distance that stands for a bound at zero: its logarithm and its inverse square are still finite.
ZERO_BOUND_GAP = 1e-100
# On a bound, a derivative beyond this is a 0 / 0 that rounding has spoilt.
LARGEST_DERIVATIVE = 1e30

# --- Firth's penalty ---

# The step in eta of the central difference of the information, which balances truncation and rounding.
DIFFERENCE_STEP = 1e-4

# --- Many small models at once ---

# Below this eigenvalue of the scaled information, rounding would show in the results.
LEAST_CURVATURE = 1e-7
# A coefficient with less information than this is empty or diverging, and its model is fitted alone.
LEAST_BATCHED_DIAGONAL = 1e-9
