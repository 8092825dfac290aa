"""Time `read` beside pyarrow on a generated CSV: python -m benchmarks.reading [--megabytes 1000]."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from countfit.data.files import read

ROWS_PER_BLOCK = 200_000


def write_csv(path: Path, megabytes: float) -> None:
    """Counts, an exposure with some missing values, six measurements and two factors."""
    random = np.random.default_rng(0)
    rows = ROWS_PER_BLOCK
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            block = {
                "y": random.poisson(3, rows),
                "exposure": pa.array(random.uniform(1, 900, rows).round(2), mask=random.random(rows) < 0.01),
                **{f"x{number}": random.normal(size=rows).round(6) for number in range(1, 7)},
                "region": random.choice(["north", "south", "east", "west"], rows),
                "clinic": random.integers(1, 5000, rows),
            }
            csv.write_csv(pa.table(block), file, csv.WriteOptions(include_header=file.tell() == 0))


def seconds(reader: Callable[[Path], object], path: Path) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    reader(path)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options, _ = parser.parse_known_args()
    readers = {"pyarrow.csv.read_csv": csv.read_csv, "countfit.read": read}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counts.csv")
        write_csv(path, options.megabytes)
        print(f"{path.stat().st_size / 1e6:,.0f} MB, {pa.cpu_count()} threads, best of {options.repeats}")
        runs = [[seconds(reader, path) for reader in readers.values()] for _ in range(options.repeats)]
    best = np.min(runs, axis=0)
    for name, (wall, cpu) in zip(readers, best, strict=True):
        print(f"{name:22}{wall:7.2f} s{cpu:7.2f} s of CPU")
    wall_share, cpu_share = best[0] / best[1]
    print(f"countfit reads at {wall_share:.2f} of pyarrow's speed ({cpu_share:.2f} by CPU time)")


if __name__ == "__main__":
    main()
