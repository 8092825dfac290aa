"""The tolerances of ridge, lasso and elastic net.

A point's `violation` is the sum over the coefficients of their squared departures from the conditions for an optimum,
each over its information. It is about twice the log-likelihood that is left to gain, and is given here in units of
one row's log-likelihood.
"""

# The fit that is reported is converged to rounding.
FINAL_VIOLATION = 1e-20
# Where rounding keeps it from that, this will do, after so many steps that have brought no progress.
ACCEPTABLE_VIOLATION = 1e-6
STALLED_STEPS = 4
# A violation below this share of the least so far is progress.
PROGRESS = 0.9
# A fold's fit has only to be scored. It may be off by a twentieth of one coefficient's standard error...
FOLD_VIOLATION = 2e-3
# ...or by a twentieth of the way to the next strength's fit, which is this share of the violation that it starts with.
FOLD_SHARE = 2.5e-3
# A violation below this share of the first of those hides no gain.
LEAST_SHARE = 1e-6
# Where there is a scale, standard errors shrink with it, and a good fit may leave this share of the null model's.
LEAST_SCALE = 1e-6
# A mean deviance below this share of a row's typical log-likelihood is that of a constant response.
LEAST_SPREAD = 1e-24
MOST_FINAL_STEPS = 1_000
MOST_FOLD_STEPS = 60
# A fit with a dispersion that fails at so many strengths in a row has no maximum at the weaker ones.
FAILED_STRENGTHS = 2
MOST_HALVINGS = 40
# A sum of log-likelihoods has this relative rounding error.
VALUE_ROUNDING = 1e-12

# A step's quadratic problem is solved to this share of the violation that is sought, or of the present one.
INNER_SHARE_OF_TARGET = 0.01
INNER_SHARE_OF_PRESENT = 1e-4
# Where that problem costs more than the pass that follows it, this takes the place of the first.
ROUGH_SHARE_OF_TARGET = 0.5
# The information is computed again after a step that leaves more than this share of the violation...
SLOW_CONTRACTION = 0.02
# ...and after this many steps beyond one for each strength, which have then cost about as much as it does. Where it
# is cheap, every step counts.
EXTRA_STEPS = 3

# Free coefficients are drawn to their start by this share of one row's information, which keeps them finite where a
# fold has no events at some level. The reported fit then maximizes over them without it.
FOLD_ANCHOR = 1e-3
FINAL_ANCHOR = 1e-9
# Under a bounded link, barriers of these weights in turn keep the means valid. Folds have only the first.
BARRIERS = (1e-3, 1e-5, 1e-7, 1e-9)

# A column whose variance is below this share of its mean square is constant but for rounding.
CONSTANT_VARIANCE = 1e-13
# Centring a column and undoing that moves a 0 or a 1 by less than this.
BINARY_ROUNDING = 1e-14
# An information that is scaled to a unit diagonal has no eigenvalue below minus this by rounding.
SEMIDEFINITE = 1e-10
