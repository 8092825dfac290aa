"""`countfit fit` on a 500-row CSV, from process start to exit, beside the same job as a statsmodels script.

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

    return None if run() else best_time(run, runs=7)


def main() -> None:
    data, eta = tables.predictors(500, 3, (5,))
    data["y"], formula = tables.counts(np.exp(1 + eta), theta=3), tables.additive(data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counts.csv")
        data.to_csv(path, index=False)
        theirs = process_time(os.environ.get("PEER_PYTHON", sys.executable), "-c", SCRIPT, path, formula)
        for arguments, peer in ((["fit", path, formula], "statsmodels"), (["--help"], "")):
            if (ours := process_time(sys.executable, "-m", "countfit", *arguments)) is None:
                sys.exit(f"countfit {arguments[0]} failed.")
            report(f"countfit {arguments[0]}", ours, peer, theirs)
