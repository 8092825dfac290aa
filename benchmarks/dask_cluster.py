"""A Poisson fit on two Dask workers beside dask-glm on the same cluster, and the bytes that a pass moves.

Run it with a Python that has dask-glm. Each contestant gets its own form of the data, already on the workers.
DASK_ROWS sets another size.
"""

import os
import pickle
import time
import warnings

import numpy as np

import countfit as cf
from benchmarks import tables, timing

ROWS = int(float(os.environ.get("DASK_ROWS", "4e6")))
PARTITIONS = 8
# A solver counts only if it comes this near to the maximum, in standard errors.
NEAR = 0.1


def cpu_time(client) -> float:
    """Of this process, which holds the scheduler, and of the workers."""
    return time.process_time() + sum(client.run(time.process_time).values())


def peer_times(client, frame, fit) -> dict[str, float]:
    try:
        from dask_glm import algorithms, families
    except ImportError:
        return {}
    import dask.dataframe as dd
    from distributed import wait

    matrix = dd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float).assign(one=1.0)
    X, y = (part.to_dask_array(lengths=True).astype(float).persist() for part in (matrix, frame["y"]))
    wait([X, y])
    solvers = {"newton": {"tol": 1e-6}, "lbfgs": {"regularizer": None, "max_iter": 500}}
    times = {}
    for name, settings in solvers.items():
        cpu, start = cpu_time(client), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            beta = getattr(algorithms, name)(X, y, family=families.Poisson, **settings)
        spent, cpu = time.perf_counter() - start, cpu_time(client) - cpu
        gap = np.abs((np.roll(np.asarray(beta), 1) - fit.coef.to_numpy()) / fit.se.to_numpy()).max()
        print(f"dask-glm {name}: {spent:.2f} s ({cpu:.2f} of CPU), {gap:.1e} standard errors from the maximum")
        if gap < NEAR:
            times[name] = spent
    return times


def traffic(formula: str, frame) -> None:
    """Pickled sizes: of the function that goes to each partition, and of the result that comes from each."""
    from countfit.data.large import cluster

    sent, received = [], []
    pack, results = cluster.pack, cluster.Cluster._results

    def measured_results(self, tasks):
        found = list(results(self, tasks))
        received.append(sum(len(pickle.dumps(each)) for each in found))
        return iter(found)

    cluster.pack = lambda *arguments: sent.append(pack(*arguments)) or sent[-1]
    cluster.Cluster._results = measured_results
    try:
        size = len(cf.fit(formula, frame, "poisson").coef)
    finally:
        cluster.pack, cluster.Cluster._results = pack, results
    print(
        f"{size} coefficients, {len(received)} passes. A Newton pass: {max(map(len, sent[-2:])):,} bytes to each "
        f"partition, {received[-1] // PARTITIONS:,} from each. The sample, once: {max(received):,} in all."
    )


def main() -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait

    data, eta = tables.predictors(ROWS, 8, (20,))
    data["y"] = tables.counts(np.exp(eta))
    formula = tables.additive(data)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        parts = [data.iloc[j * ROWS // PARTITIONS : (j + 1) * ROWS // PARTITIONS] for j in range(PARTITIONS)]
        frame = dd.from_delayed(client.scatter(parts), meta=data.iloc[:0], verify_meta=False).persist()
        wait(frame)
        fit, expected = cf.fit(formula, frame, "poisson"), cf.fit(formula, data, "poisson")
        coef, se = (np.abs(getattr(fit, name) / getattr(expected, name) - 1).max() for name in ("coef", "se"))
        print(f"largest relative difference from the fit in memory: estimates {coef:.1e}, standard errors {se:.1e}")
        traffic(formula, frame)
        ours = timing.best_time(lambda: cf.fit(formula, frame, "poisson").se, runs=3)
        cpu = cpu_time(client)
        cf.fit(formula, frame, "poisson")
        print(f"countfit: {cpu_time(client) - cpu:.2f} s of CPU")
        theirs = peer_times(client, frame, fit)
    fastest = min(theirs, key=theirs.__getitem__, default="")
    timing.report(f"Poisson, {ROWS:,} rows, 2 workers (target: 5x)", ours, f"dask-glm {fastest}", theirs.get(fastest))
