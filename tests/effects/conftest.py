import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """A response for every kind of family, on the same predictors."""
    rng, rows = np.random.default_rng(4), 300
    data = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 4, rows),
            "z": rng.normal(size=rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "h": rng.choice(["u", "v"], rows),
            "t": rng.uniform(0.5, 2, rows),
            "n": rng.integers(1, 4, rows),
            "unit": rng.integers(0, 12, rows),
        }
    )
    eta = 0.3 * data.x + 0.2 * data.z + 0.4 * (data.g == "b") + 0.4 * rng.normal(size=12)[data.unit]
    data["y"] = rng.poisson(data.t * np.exp(eta) * rng.gamma(4, 0.25, rows)) * (rng.random(rows) > 0.2)
    data["positive"] = data.y + 1
    data["amount"] = rng.gamma(5, np.exp(eta) / 5)
    data["event"] = (data.y > 1).astype(int)
    data["kind"] = np.array(["none", "some", "tons"])[np.digitize(data.y, [1, 4])]
    return data
