"""Timing of countfit and of its peers. A peer that isn't installed is reported, and skipped."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd


def best_time(work: Callable[[], object], runs: int = 5, budget: float = 10.0) -> float:
    """The least of up to `runs` times, in seconds; fewer, if they use up the budget."""
    times: list[float] = []
    while len(times) < runs and (len(times) < 2 or sum(times) < budget) and sum(times) < 3 * budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def r_time(expression: str, data: pd.DataFrame, setup: str = "", runs: int = 3) -> float | None:
    """The least time of an R expression on `data`, by the Rscript that RSCRIPT or the PATH names."""
    program = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if program is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        script = f"""
            data <- read.csv({path.as_posix()!r}, stringsAsFactors = TRUE)
            {setup}
            times <- c()
            while (length(times) < {runs} && sum(times) < 20) {{
                start <- Sys.time()
                suppressMessages(suppressWarnings({{ {expression} }}))
                times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
            }}
            cat("\\n", min(times))
        """
        (Path(folder) / "run.R").write_text(script)
        done = subprocess.run([program, Path(folder) / "run.R"], capture_output=True, text=True, check=False)
    return float(done.stdout.split()[-1]) if done.returncode == 0 else None


def report(label: str, ours: float, peer: str = "", theirs: float | None = None) -> None:
    against = f"{peer} didn't run" if theirs is None else f"{peer} {theirs:.4g} s, {theirs / ours:.1f}x"
    print(f"{label:<44} {ours:9.4g} s   {against if peer else ''}".rstrip(), flush=True)
