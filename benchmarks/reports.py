"""Writing a report, given the fit; and the whole of an analysis with its report."""

import tempfile
from pathlib import Path

import numpy as np

import countfit as cf
from benchmarks import tables
from benchmarks.timing import best_time, report


def main() -> None:
    million, eta = tables.predictors(1_000_000, 8, (5,))
    million["y"] = tables.counts(np.exp(eta + 0.5), theta=2.0)
    cases = {
        "articles": (cf.datasets.describe("articles").formula, cf.datasets.load("articles")),
        "a million rows": (tables.additive(million), million),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (formula, data) in cases.items():
            _time(name, formula, data, Path(folder) / "report.html")


def _time(name: str, formula: str, data: object, path: Path) -> None:
    report(f"negbin fit and report, {name}", best_time(lambda: cf.fit(formula, data, "negbin").report(path), runs=2))
    report(f"analyze and report, {name}", best_time(lambda: cf.analyze(formula, data).report(path), runs=2))
