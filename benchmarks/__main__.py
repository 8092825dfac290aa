"""Run the named benchmarks, or all of them: `python -m benchmarks [NAME ...]`."""

import importlib
import sys
from pathlib import Path

SHARED = {"timing", "tables", "contestants"}
NAMES = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem not in SHARED)

if __name__ == "__main__":
    chosen = sys.argv[1:] or NAMES
    if unknown := set(chosen) - set(NAMES):
        sys.exit(f"No benchmark {', '.join(sorted(unknown))}. Choose from: {', '.join(NAMES)}.")
    for name in chosen:
        print(f"\n== {name}", flush=True)
        sys.argv[1:] = []
        importlib.import_module(f"benchmarks.{name}").main()
