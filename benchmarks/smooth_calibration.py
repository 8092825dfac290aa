"""How often a smooth's tests reject a true hypothesis, its band holds the true curve, and its k is doubted in vain."""

import sys

import numpy as np
import pandas as pd

import countfit as cf

# By name: the rows, the log of their typical mean, the SD of 20 groups' effects, further terms, and the options.
DESIGNS = {
    "negbin, 60 rows": (60, 1.0, 0.0, "", {"family": "negbin"}),
    "negbin, 400 rows": (400, 1.0, 0.0, "", {"family": "negbin"}),
    "poisson, rare events": (400, -2.0, 0.0, "", {"family": "poisson"}),
    "overdispersed, no family named": (200, 1.5, 0.0, "", {}),
    "random intercepts": (200, 1.0, 0.5, " + (1 | g)", {"family": "negbin"}),
    "20 clusters": (200, 1.0, 0.5, "", {"family": "negbin", "cluster": "g"}),
}


def study(
    rng: np.random.Generator, rows: int, level: float, sd: float, terms: str, options: dict[str, str]
) -> dict[str, float]:
    """One sample in which x has a hump, v a straight line, and w and the cycle u nothing."""
    data = pd.DataFrame(rng.random((rows, 4)), columns=["x", "v", "w", "u"]).assign(g=np.arange(rows) % 20)
    curve = 0.6 * np.sin(2 * np.pi * data["x"])
    mean = np.exp(level + curve + 0.5 * data["v"] + rng.normal(0, sd, 20)[data["g"]])
    data["y"] = rng.poisson(mean if options.get("family") == "poisson" else rng.gamma(3, mean / 3))
    fit, line = (cf.fit(f"y ~ s(x) + {v} + s(w) + s(u, bs='cc'){terms}", data, **options) for v in ("s(v)", "v"))
    table = fit.smooths()
    low, high = data["x"].quantile([0.2, 0.7])
    both = (fit, fit.update(correct=False))
    ratio, plain = (each.ratio("x", high - low, at={"x": low}).iloc[0] for each in both)
    straight, plain_straight = (each.ratio("v", 0.5, at={"v": 0.25}).iloc[0] for each in both)
    truth = np.exp(0.6 * (np.sin(2 * np.pi * high) - np.sin(2 * np.pi * low)))
    return {
        "no effect rejected": table.loc["s(w)", "p_value"] < 0.05,
        "no cycle rejected": table.loc["s(u)", "p_value"] < 0.05,
        "line rejected": cf.compare(line, fit)["p_value"].iloc[1] < 0.05,
        "ratio covered": ratio["conf_low"] < truth < ratio["conf_high"],
        "with correct=False": plain["conf_low"] < truth < plain["conf_high"],
        "line covered": straight["conf_low"] < np.exp(0.25) < straight["conf_high"],
        "its width": log_width(straight) / log_width(plain_straight),
        "k doubted": not table["k_enough"].all() or any(note.code == "basis" for note in fit.corrections),
    }


def log_width(ratio: pd.Series) -> float:
    return float(np.log(ratio["conf_high"] / ratio["conf_low"]))


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    rng = np.random.default_rng(18)
    rates = {name: pd.DataFrame(study(rng, *design) for _ in range(count)).mean() for name, design in DESIGNS.items()}
    print(f"Percent of {count:,} studies. The width is in percent of that with correct=False.")
    print((100 * pd.DataFrame(rates).T).round(1).to_string())


if __name__ == "__main__":
    main()
