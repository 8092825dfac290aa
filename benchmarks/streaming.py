"""A negative binomial fit to 100 million rows of Parquet: its memory, and its time beside the fit in memory.

It needs 7 GB of disk under TMPDIR, and 12 GB of memory for the comparison. STREAMED_ROWS sets another size.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

import countfit as cf
from benchmarks import tables
from countfit.data.large.files import Files

FILES = 20
FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 + g0"


def write(folder: Path, rows: int) -> None:
    """The files share their predictors, and each has counts of its own. The first quarter are named a*."""
    data, eta = tables.predictors(rows // FILES, 8, (20,))
    table = pa.Table.from_pandas(data)
    for j in range(FILES):
        counts = pa.array(tables.counts(np.exp(eta), theta=2.0, seed=j + 1))
        path = folder / f"{'a' if j < FILES // 4 else 'b'}{j:02}.parquet"
        parquet.write_table(table.append_column("y", counts), path, use_dictionary=["g0", "y"])


def timed_fit(data: object) -> dict:
    warm, eta = tables.predictors(200_000, 8, (20,))
    cf.fit(FORMULA, warm.assign(y=tables.counts(np.exp(eta), theta=2.0)), "negbin")  # loads the compiled kernels
    del warm
    wall, cpu = time.perf_counter(), time.process_time()
    fit = cf.fit(FORMULA, data, "negbin")
    found = {"coef": np.append(fit.coef, fit.theta), "se": fit.se.to_numpy(), "rows": fit.nobs}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return found | {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "peak": peak}


def streamed(pattern: str) -> dict:
    passes, runs = [], Files.runs
    Files.runs = lambda self, columns: passes.append(columns) or runs(self, columns)
    return timed_fit(pattern) | {"passes": len(passes)}


def in_memory(paths: list[Path]) -> dict:
    table = parquet.read_table(paths, pre_buffer=False)
    data = {}
    for name in table.column_names:
        data[name], table = table[name].to_pandas(), table.drop_columns(name)
    return timed_fit(pd.DataFrame(data, copy=False))


def reading(paths: list[Path]) -> dict:
    wall, cpu = time.perf_counter(), time.process_time()
    for path in paths:
        parquet.read_table(path)
    return {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def main() -> None:
    rows = int(float(os.environ.get("STREAMED_ROWS", "1e8")))
    # Each step has a process of its own, so that its peak memory is its own.
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        folder = Path(name)
        pool.submit(write, folder, rows).result()
        paths = sorted(folder.iterdir())
        for pattern in ("a*.parquet", "*.parquet"):
            ours = pool.submit(streamed, str(folder / pattern)).result()
            print(
                f"{ours['rows']:>12,} rows streamed: {ours['wall']:.1f} s in {ours['passes']} passes, "
                f"{1e9 * ours['wall'] / ours['rows']:.0f} ns a row ({1e9 * ours['cpu'] / ours['rows']:.0f} of CPU), "
                f"peak memory {ours['peak'] / 1e6:.0f} MB (target: under 1,000)",
                flush=True,
            )
        read, loaded = pool.submit(reading, paths).result(), pool.submit(in_memory, paths).result()
    for clock in ("wall", "cpu"):
        ratio = ours[clock] / (loaded[clock] + ours["passes"] * read[clock])
        print(
            f"{clock}: in memory {loaded[clock]:.1f} s, one read by pyarrow {read[clock]:.1f} s; "
            f"streamed / (in memory + a read per pass) = {ratio:.2f} (target: 2)"
        )
    coef, se = (np.abs(ours[name] / loaded[name] - 1).max() for name in ("coef", "se"))
    print(f"largest relative difference from the fit in memory: estimates {coef:.1e}, standard errors {se:.1e}")
