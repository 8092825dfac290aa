"""Each command on a CSV, from process start to exit, with `fit` beside the same job as a statsmodels script.

PEER_PYTHON names a Python that has statsmodels, if this one doesn't.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.timing import best_time, report

SCRIPT = """
import sys
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

print(smf.glm(sys.argv[2], pd.read_csv(sys.argv[1]), family=sm.families.Poisson()).fit().summary())
"""


def process_time(*command: str | Path) -> float | None:
    def run() -> int:
        return subprocess.run(command, capture_output=True, check=False).returncode

    return None if run() else best_time(run, runs=5, budget=3)


def commands(path: Path, formula: str) -> list[list[str | Path]]:
    model = path.with_suffix(".json")
    return [
        ["fit", path, formula, "--family", "poisson", "--save", model],
        ["predict", model, path, "-o", path.with_name("predicted.csv")],
        ["test", path, formula, "x0 = x1", "--test", "lr"],
        ["anova", path, formula],
        ["compare", path, formula, "--family", "poisson", "--family", "negbin"],
        ["contrasts", path, formula, "g0"],
        ["check", path, formula],
        ["analyze", path, formula],
    ]


def main() -> None:
    for rows in (500, 30_000, 3_000_000):
        data, eta = tables.predictors(rows, 3, (5,))
        data["y"], formula = tables.counts(np.exp(1 + eta), theta=3), tables.additive(data)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "counts.csv")
            data.to_csv(path, index=False)
            theirs = process_time(os.environ.get("PEER_PYTHON", sys.executable), "-c", SCRIPT, path, formula)
            for arguments in commands(path, formula):
                if (ours := process_time(sys.executable, "-m", "countfit", *arguments)) is None:
                    sys.exit(f"countfit {arguments[0]} failed.")
                report(f"{rows:>9,} rows, {arguments[0]}", ours, "statsmodels" * (arguments[0] == "fit"), theirs)
