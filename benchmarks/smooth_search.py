"""The choice of smoothness on random small problems, judged by mgcv's own REML criterion.

The problems have few distinct values, outliers in x, and rare events. mgcv fits each one twice: freely, and at
countfit's smoothness. `python -m benchmarks.smooth_search COUNT FIRST` runs that many, from that seed.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.timing import run_r
from countfit.design.smooths.terms import smooth_terms
from countfit.model.smooths.freedom import smoothing_of
from tests.search.sparse_curves import Drawn, drawn

# A criterion that is higher by this much is clearly worse: it is half of a likelihood ratio that anyone would notice.
CLEARLY = 0.5
SLIGHTLY = 0.01
# Means this close, in standard deviations of y, are one fit. mgcv's criterion is noisy where means underflow.
SAME_FIT = 1e-3
GRID_POINTS = 120
FAMILIES = {
    "poisson": "poisson()",
    "quasipoisson": "quasipoisson()",
    "negbin": "nb()",
    "binomial": "binomial()",
    "gamma": "Gamma('log')",
    "gaussian": "gaussian()",
}
# mgcv clamps the means, which spoils its criterion where a predictor is past 30. So where the scale is known, the
# criterion is worked out from mgcv's basis and penalties without that.
# The two programs scale their penalties differently. A curve's roughness under each gives the ratio.
R_SCRIPT = """
suppressMessages(library(mgcv))
criterion <- function(fit) {
    name <- fit$family$family
    if (!name %in% c("poisson", "binomial")) return(fit$gcv.ubre)
    X <- model.matrix(fit); y <- fit$y; S <- diag(0, ncol(X)); log_det <- 0
    sp <- if (is.null(fit$full.sp)) fit$sp else fit$full.sp
    for (s in fit$smooth) {
        own <- s$first.para:s$last.para; strengths <- sp[s$first.sp:s$last.sp]
        S[own, own] <- Reduce(`+`, Map(`*`, strengths, s$S))
        rank <- length(own) - s$null.space.dim
        log_det <- log_det + if (length(s$S) == 1) rank * log(strengths) else sum(log(svd(S[own, own])$d[1:rank]))
    }
    mean_of <- if (name == "poisson") exp else plogis
    loss <- function(b) {
        eta <- drop(X %*% b)
        sum((if (name == "poisson") exp(eta) else -plogis(-eta, log.p = TRUE)) - y * eta) + sum(b * (S %*% b)) / 2
    }
    b <- coef(fit)
    for (i in 1:100) {
        eta <- drop(X %*% b)
        root <- chol(crossprod(X * sqrt(if (name == "poisson") exp(eta) else dlogis(eta))) + S)
        step <- drop(chol2inv(root) %*% (crossprod(X, y - mean_of(eta)) - S %*% b))
        for (j in 1:30) if (!isTRUE(loss(b + step) <= loss(b))) step <- step / 2
        b <- b + step
    }
    loss(b) + sum(log(diag(root))) - log_det / 2
}
for (rows in split(data, data$seed)) try(silent = TRUE, suppressWarnings({
    own <- rows[!is.na(rows$y), ]; grid <- rows[is.na(rows$y), ]
    model <- as.formula(as.character(rows$formula[1])); family <- eval(parse(text = as.character(rows$family[1])))
    free <- gam(model, family, own, method = "REML")
    curve <- qr.solve(predict(free, grid, type = "lpmatrix"), grid$curve, tol = 1e-12)
    theirs <- unlist(lapply(free$smooth, function(s) {
        b <- curve[s$first.para:s$last.para]; sapply(s$S, function(S) sum(b * (S %*% b)))
    }))
    if (!is.na(rows$theta[1])) family <- nb(theta = min(rows$theta[1], 1e7))
    held <- gam(model, family, own, method = "REML", sp = grid$roughness[seq_along(theirs)] / theirs)
    has_converged <- free$outer.info$conv == "full convergence"
    gap <- max(abs(fitted(free) - own$fitted)) / sd(own$y)
    cat("\\nscored", rows$seed[1], criterion(held) - criterion(free), gap, has_converged)
}))
"""


def for_mgcv(seed: int, problem: Drawn, fit: cf.Fit) -> pd.DataFrame:
    """The rows, followed by a grid with a rough curve, and that curve's roughness under each of our penalties."""
    rng = np.random.default_rng(seed)
    estimate = fit._estimate
    grid = {}
    for name in ("x", "z"):
        values = problem.data[name]
        even = np.linspace(0, 1, GRID_POINTS // 2)
        grid[name] = rng.permutation(np.append(values.quantile(even), values.min() + even * np.ptp(values)))
    strengths = iter(np.exp(smoothing_of(estimate).selection.best.parameters))
    curve = np.zeros(GRID_POINTS)
    roughness = np.full(GRID_POINTS, np.nan)
    found = []
    for term in smooth_terms(estimate.design, estimate.family):
        total = term.basis.penalties.sum(axis=0)
        weights = np.divide(1, np.sqrt(total), out=np.zeros(len(total)), where=total > 0)
        weights /= weights.max()
        curve += weights @ term.basis.columns(np.array([grid[node.label] for node in term.node.arguments]))
        found += [next(strengths) * penalty @ weights**2 for penalty in term.basis.penalties]
    roughness[: len(found)] = found
    parts = [problem.data.assign(fitted=fit.fitted), pd.DataFrame(grid).assign(curve=curve, roughness=roughness)]
    return pd.concat(parts).assign(seed=seed, formula=problem.formula, family=FAMILIES[problem.family], theta=fit.theta)


def main() -> None:
    count, first = (*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv[1:]) :])
    outcomes: Counter[str] = Counter()
    tables = []
    slowest = 0.0
    for seed in range(first, first + count):
        problem = drawn(seed)
        start = time.process_time()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                fit = cf.fit(problem.formula, problem.data, problem.family, correct=False)
                str(fit)
        except cf.CountfitError as error:
            outcomes["refused"] += 1
            print(f"{seed}: {problem.family}, {problem.formula}, {problem.data['y'].sum():g} events: {error}")
            continue
        except Exception as error:
            outcomes["foreign exception"] += 1
            print(f"{seed}: {error!r}")
            continue
        slowest = max(slowest, time.process_time() - start)
        if any(note.code in ("separation", "undetermined") for note in fit.notes):
            outcomes["separated, so that the criterion has no minimum"] += 1
        else:
            tables.append(for_mgcv(seed, problem, fit))
    lines = [line.split() for line in (run_r(R_SCRIPT, pd.concat(tables)) or "").splitlines()]
    scored = [(int(each[1]), float(each[2]), float(each[3])) for each in lines if each[4:] == ["TRUE"]]
    outcomes["mgcv failed, or didn't converge"] = len(tables) - len(scored)
    for seed, excess, gap in scored:
        excess *= gap > SAME_FIT
        size = "clearly" if abs(excess) > CLEARLY else "slightly"
        outcomes["the same" if abs(excess) < SLIGHTLY else f"{size} {'worse' if excess > 0 else 'better'}"] += 1
        if excess > SLIGHTLY:
            problem = drawn(seed)
            print(f"{seed}: {problem.family}, {problem.formula}: worse by {excess:.3g}; fits differ by {gap:.2g} sd")
    for outcome, times in outcomes.most_common():
        print(f"{times:6,}  {outcome}")
    print(f"The slowest fit took {slowest:.2f} s.")


if __name__ == "__main__":
    main()
