import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def rows():
    rng, size = np.random.default_rng(3), 120
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, size),
            "g": rng.choice(["a", "b", "c"], size),
            "t": rng.uniform(0.5, 3, size),
            "site": rng.integers(0, 8, size),
            "times": rng.integers(1, 5, size),
        }
    )
    mean = data["t"] * np.exp(0.3 * data["x"] + 0.4 * (data["g"] == "b") + 0.1 * data["site"] - 1)
    y = rng.negative_binomial(4, 4 / (4 + mean)) * (rng.random(size) > 0.15)
    wins = rng.binomial(10, mean / (2 + mean))
    kind = np.array(["few", "many", "some"])[np.digitize(y, [1, 3])]
    return data.assign(y=y, positive=y + 1, amount=rng.gamma(3, mean / 3), wins=wins, losses=10 - wins, kind=kind)
