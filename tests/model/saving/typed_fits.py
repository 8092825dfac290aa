"""Models of columns that are more than plain numbers or text. The samples of each format were saved from these."""

import numpy as np
import pandas as pd
import pyreadstat

# By the name of the sample. Format 2 refuses to fit the last two.
FORMULAS = {
    "float32": "y ~ factor(dose) + I(share <= 0.3)",
    "zoned": "y ~ day + I(day >= '2022-03-10')",
    "period": "y ~ month",
    "duration": "y ~ stay",
    "spline": "y ~ bs(x, df = 4)",
    "logic": "y ~ I(x > 0.5 & gap > 0) + I(gap %in% c(1, 2))",
    "spaces": "y ~ town",
    "labelled": "y ~ grade",
    "codes": "y ~ I(grade == 2 | x > 0.7)",
    "chain": "y ~ I(0.2 < x < 0.5)",
    "across": "y ~ ifelse(town == 1, 0, x)",
}
FROM_STATA = ("labelled", "codes")


def table(name, folder, is_new=False):
    """The new rows reach beyond those of the fit."""
    k = np.arange(0, 36, 5) if is_new else np.arange(30)
    data = pd.DataFrame({"y": (k * k) % 7 + k // 6, "x": k / 29, "gap": np.where(k % 5 == 0, np.nan, k % 4)})
    if name in FROM_STATA:
        path = str(folder / f"{name}.dta")
        labels = {"grade": {1: "low", 2: "middle", 3: "high"}}
        pyreadstat.write_dta(data.assign(grade=k % 3 + 1), path, variable_value_labels=labels)
        return path
    return data.assign(
        dose=np.float32([0.1, 0.2, 0.7])[k % 3],
        share=np.float32([0.1, 0.3, 0.5, 0.6])[k % 4],
        day=pd.date_range("2022-03-01", periods=40, tz="Asia/Kolkata")[k],
        month=pd.period_range("2022-01", periods=3, freq="M")[k % 3],
        stay=pd.to_timedelta(k * 7, "h"),
        town=np.array(["Le\u00a0Mans", "Nice"])[k % 2],
    )
