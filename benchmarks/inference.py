"""What tests, robust errors, profile intervals and the bootstrap cost."""

import numpy as np

import countfit as cf
from benchmarks.tables import additive, counts, predictors
from benchmarks.timing import best_time, r_time, report

ARTICLES = "art ~ fem + mar + kid5 + phd + ment"


def main() -> None:
    in_fits("poisson", None)
    in_fits("negbin", 2.0)
    against_r()


def in_fits(family: str, theta: float | None) -> None:
    """At 500,000 rows with 7 terms. The targets are under 7 fits for anova(), and under 2 for HC3 with its fit."""
    data, eta = predictors(500_000, 5, (5, 20))
    data["y"] = counts(np.exp(0.5 + eta), theta)
    formula, sites = additive(data), np.arange(len(data)) % 1_000
    fit = cf.fit(formula, data, family)
    one = best_time(lambda: cf.fit(formula, data, family).se)
    report(f"{family}, 500,000 rows: one fit", one)
    for label, work in {
        "anova()": fit.anova,
        "anova(type=1)": lambda: fit.anova(1),
        "a fit with HC3": lambda: cf.fit(formula, data, family, cov="HC3").se,
        "a fit with 1,000 clusters": lambda: cf.fit(formula, data, family, cluster=sites).se,
    }.items():
        time = best_time(work)
        report(f"  {label}: {time / one:.2f} fits", time)


def against_r() -> None:
    """The target of both is 10 times R's speed."""
    data = cf.datasets.load("articles")
    fit, setup = cf.fit(ARTICLES, data, "negbin"), f"fit <- MASS::glm.nb({ARTICLES}, data)"
    ours = best_time(lambda: fit.table(interval="profile"))
    report("articles, negbin profile intervals", ours, "confint", r_time("confint(fit)", data, setup))
    loop = f"for (i in 1:1000) MASS::glm.nb({ARTICLES}, data[sample(nrow(data), replace = TRUE), ])"
    ours = best_time(lambda: fit.bootstrap(1000).table())
    report("articles, 1,000 negbin bootstrap refits", ours, "glm.nb", r_time(loop, data, runs=1))
