"""Twelve models beside their quickest peers: the first table of docs/speed.md, and its chart.

The chart is redrawn if every peer ran.
"""

import importlib.util
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.contestants import IN_PYTHON, IN_R, Model
from benchmarks.tables import counts, predictors
from benchmarks.timing import best_time, r_time

CHART = Path(__file__).parents[1] / "docs" / "speed.svg"
GLM, R_ONLY = ("glum", "rustystats"), ("fastglm",)
MODELLED_ZEROS = {"zero_columns": ["x0", "x1"]}
# label: (rows, numeric columns, levels of the factors, the model's settings, the peers)
CASES = {
    "Poisson, 300 rows": (300, 3, (4,), {}, R_ONLY),
    "negbin, 300 rows": (300, 3, (4,), {"family": "negbin"}, R_ONLY),
    "Poisson, 1M rows x 20 columns": (10**6, 20, (), {}, GLM),
    "Poisson, 100,000 x 200": (10**5, 200, (), {}, GLM),
    "logistic, 1M rows, 2 factors": (10**6, 10, (10, 30), {"family": "binomial"}, GLM),
    "Poisson, 1M rows, 7 factors, exposure": (10**6, 3, (3, 5, 10, 15, 25, 40, 60), {"exposure": "time"}, GLM),
    "negbin, 500,000 rows": (500_000, 10, (6, 20), {"family": "negbin"}, R_ONLY),
    "zip, 200,000 rows": (200_000, 8, (5,), {"family": "zip", **MODELLED_ZEROS}, R_ONLY),
    "zinb, 200,000 rows": (200_000, 8, (5,), {"family": "zinb", **MODELLED_ZEROS}, R_ONLY),
    "absorbed, 1M rows, 10,000 + 200 levels": (
        *(10**6, 5, (10_000, 200)),
        *({"groups": ["g0", "g1"], "absorbs": True}, ("fixest",)),
    ),
    "mixed, 50,000 rows, 1,000 groups": (50_000, 5, (1_000,), {"groups": ["g0"]}, ("gpboost",)),
    "crossed negbin, 30,000 rows, 1,000 x 100": (
        *(30_000, 4, (1_000, 100)),
        *({"groups": ["g0", "g1"], "family": "negbin"}, ("gpboost",)),
    ),
}


class Result(NamedTuple):
    label: str
    ours: float
    peer: str
    ratio: float


def problem(label: str) -> tuple[Model, pd.DataFrame]:
    rows, numeric, levels, settings, _ = CASES[label]
    (data, eta), rng = predictors(rows, numeric, levels), np.random.default_rng(4)
    model = Model([], **settings)
    model = replace(model, columns=[name for name in data if name not in model.groups])
    if model.family == "binomial":
        return model, data.assign(y=rng.binomial(1, expit(eta - 0.8)))
    mean = np.exp(0.8 + eta)
    if model.exposure:
        data[model.exposure] = rng.uniform(0.1, 1, rows)
        mean *= data[model.exposure].to_numpy() / 10
    zeros = expit(data.x0.to_numpy() / 2 - 1) if model.zero_columns else 0.0
    return model, data.assign(y=counts(mean, 2.0 if model.family in ("negbin", "zinb") else None, zeros))


def time_here(contestant: str, label: str) -> float | None:
    warnings.simplefilter("ignore")
    model, data = problem(label)
    runs = 200 if len(data) < 1_000 else 4
    if contestant in IN_R:
        return r_time(IN_R[contestant](model), data, runs=runs)
    if importlib.util.find_spec(contestant):
        return best_time(lambda: IN_PYTHON[contestant](model, data), runs)
    return None


def time_apart(contestant: str, label: str) -> float | None:
    """In a process of its own, so that no library's idle threads slow another's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(time_here, contestant, label).result()


def draw(results: list[Result]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((8, 4.2), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh([each.label for each in results], [each.ratio - 1 for each in results], 0.6, 1, color="#0072b2")
    ax.bar_label(bars, [f"{each.ratio:.2g}x {each.peer}" for each in results], padding=4)
    ax.set(xscale="log", xlim=(0.5, 500), xlabel="times as fast as the quickest peer")
    ax.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    ax.minorticks_off()
    ax.invert_yaxis()
    ax.axvline(1, color="#555555", linewidth=0.8)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(CHART, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def main() -> None:
    results, is_complete = [], True
    print("| model | countfit | peer | times as fast |\n| --- | --- | --- | --- |")
    for label, (*_, peers) in CASES.items():
        times = {name: time for name in ("countfit", *peers) if (time := time_apart(name, label))}
        ours = times.pop("countfit")
        is_complete &= len(times) == len(peers)
        peer = min(times, key=times.get, default="none ran")
        results.append(Result(label, ours, peer, times.get(peer, np.nan) / ours))
        shown = f"{ours * 1e3:.{1 if ours < 0.01 else 0}f} ms"
        print(f"| {label} | {shown} | {peer} | {results[-1].ratio:.2g} |", flush=True)
    if is_complete:
        draw(results)
