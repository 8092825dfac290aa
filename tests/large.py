"""Small data that are read as if they were large."""

import numpy as np
import pandas as pd


def claims(rows=3_000, seed=0):
    """With missing values, rows without exposure, and a level that only the last rows have."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(3, 1, rows).round(5),
            "age": rng.integers(18, 80, rows),
            "region": rng.choice(["north", "south", "west"], rows),
            "years": rng.uniform(0.5, 2, rows).round(2),
            "policy": rng.integers(0, 60, rows),
            "times": rng.integers(0, 4, rows),
            "share": rng.uniform(0.5, 2, rows).round(2),
        }
    )
    data.loc[rows - 60 :, "region"] = "east"
    mean = data["years"] * np.exp(0.3 * data["x"] - 0.01 * data["age"] + 0.3 * (data["region"] == "west"))
    data["y"] = rng.poisson(rng.gamma(3, mean / 3)) * (rng.random(rows) > 0.2)
    data["amount"] = rng.gamma(2, mean).round(4) + 0.01
    data["size"] = np.array(["none", "few", "many"])[np.minimum(data["y"], 2)]
    data.loc[rng.choice(rows, 25), "x"] = np.nan
    data.loc[rng.choice(rows, 10), "region"] = None
    data.loc[[5, rows // 2], ["years", "y"]] = 0
    return data


def write(data, folder, suffix="parquet", files=3, **options):
    """The pattern of the files."""
    for j, rows in enumerate(np.array_split(np.arange(len(data)), files)):
        part, path = data.iloc[rows], folder / f"part{j}.{suffix}"
        if suffix == "parquet":
            part.to_parquet(path, index=False, row_group_size=400, **options)
        else:
            part.to_csv(path, index=False, **options)
    return str(folder / (f"*.{suffix}" if files > 1 else f"part0.{suffix}"))


def assert_same_fit(found, expected):
    pd.testing.assert_series_equal(found.coef, expected.coef, rtol=1e-8, atol=1e-10)
    pd.testing.assert_series_equal(found.se, expected.se, rtol=1e-8, atol=1e-12)
    for name in ("nobs", "loglik", "deviance", "pearson_chi2", "scale", "theta"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert ours == theirs or np.isclose(ours, theirs, rtol=1e-8), name
