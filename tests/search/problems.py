"""Small random regressions, many of them separated, collinear, badly scaled or on a boundary."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

COUNT_LINKS = ["log", "log", "log", "identity", "sqrt", "inverse"]
LINKS = {
    "poisson": COUNT_LINKS,
    "negbin": COUNT_LINKS,
    "binomial": ["logit", "logit", "probit", "cloglog", "cauchit", "log", "identity"],
    "gaussian": ["identity", "log"],
    "gamma": ["log", "inverse", "identity"],
    "zip": ["log", "log", "identity"],
    "zinb": ["log"],
    "hurdle_poisson": ["log"],
    "hurdle_negbin": ["log"],
    "truncated_poisson": ["log"],
    "truncated_negbin": ["log"],
    "negbin1": ["log"],
}
SHARES = np.array([6, 3, 6, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
TERMS = [
    "1",
    "x",
    "x",
    "g",
    "x + z",
    "x + g",
    "x + z + g",
    "x * g",
    "g * h",
    "g + h + z",
    "x + z + w",
    "0 + g + x",
    "0 + x",
]


@dataclass
class Problem:
    data: pd.DataFrame
    terms: str
    zero_terms: str | None
    options: dict

    @property
    def formula(self):
        return f"y ~ {self.terms}" + (f" | {self.zero_terms}" if self.zero_terms else "")

    @property
    def is_concave(self):
        family, link = self.options["family"], self.options["link"]
        curved = {"poisson": ("log", "identity", "sqrt"), "gaussian": ("identity",), "gamma": ("log", "inverse")}
        return link != "cauchit" if family == "binomial" else link in curved.get(family, ())


def problem(seed):
    rng = np.random.default_rng(seed)
    family = str(rng.choice(list(LINKS), p=SHARES / SHARES.sum()))
    options = {"family": family, "link": str(rng.choice(LINKS[family]))}
    n = int(rng.choice([3, 5, 8, 12, 20, 30, 60]))
    x, z = _column(rng, n), _column(rng, n)
    g, h = rng.integers(0, rng.integers(2, 5), n), rng.integers(0, 2, n)
    strength = rng.choice([0.3, 1.0, 3.0])
    eta = rng.choice([-2, -0.5, 1, 3, 8]) + np.clip(strength * (x * rng.normal() + rng.normal(size=4)[g]), -6, 6)
    data = pd.DataFrame({"x": _in_units(rng, x), "z": _in_units(rng, z)})
    data["w"] = data.x - 2 * data.z if rng.random() < 0.3 else x + rng.choice([1, 1e-3]) * rng.normal(size=n)
    data["g"], data["h"] = np.array(list("abcd"))[g], np.array(["u", "v"])[h]
    exposure = np.ones(n)
    if family != "binomial" and rng.random() < 0.25:
        data["t"] = exposure = np.exp(rng.normal(size=n) * rng.choice([0.3, 1.5]))
        options["exposure"] = "t"
    data["y"] = _response(rng, family, eta, exposure)
    if rng.random() < 0.25:
        name = str(rng.choice(["weights", "freq"]))
        data["k"], options[name] = np.append(rng.integers(0, 4, n - 1), 1), "k"
    has_zero_part = family.startswith(("zi", "hurdle"))
    return Problem(
        data, str(rng.choice(TERMS)), str(rng.choice(["1", "1", "x", "h"])) if has_zero_part else None, options
    )


def _column(rng, n):
    match rng.integers(5):
        case 0:
            return rng.integers(0, 4, n).astype(float)
        case 1:
            return np.round(rng.exponential(size=n) * (rng.random(n) < 0.6), 1)
        case 2:
            return np.round(rng.standard_t(2, n), 2)
        case _:
            return rng.normal(size=n)


def _in_units(rng, column):
    shift, scale = [(0, 1), (0, 1), (0, 1), (2000, 1), (0, 1e6), (0, 1e-6)][rng.integers(6)]
    return (column + shift) * scale


def _response(rng, family, eta, exposure):
    if family == "binomial":
        return 1 * (rng.random(len(eta)) < 1 / (1 + np.exp(np.median(eta) * rng.choice([0, 1, 1]) - eta)))
    mean = np.exp(eta) * exposure
    if family == "gaussian":
        return mean + rng.normal(size=len(eta)) * np.median(mean) * rng.choice([0.1, 1])
    if family == "gamma":
        return rng.gamma(2, mean / 2)
    theta = rng.choice([0.3, 2, 1e6])
    y = rng.poisson(rng.gamma(theta, mean / theta))
    if family.startswith(("zi", "hurdle")):
        y *= rng.random(len(y)) > rng.choice([0, 0.3, 0.6])
    return y + family.startswith("truncated")
