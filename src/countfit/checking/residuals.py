"""Residuals by row."""

import numpy as np
import pandas as pd

from countfit.design.rows import Block
from countfit.errors import require_choice
from countfit.families import Eta
from countfit.model.estimate import Estimate
from countfit.model.predict import mean_of, per_row
from countfit.model.scene import scene
from countfit.model.statistics import pearson_residuals
from countfit.numerics.types import Array

KINDS = ("pearson", "response")


def residuals(estimate: Estimate, kind: str) -> pd.Series | pd.DataFrame:
    require_choice("kind", kind, KINDS)
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        if kind == "pearson":
            return pearson_residuals(family, block.outcome, eta)
        return np.asarray(family.observed(block.outcome) - mean_of(estimate, block.outcome, eta))

    view = scene(estimate)
    return per_row(family, view.collect(of_block), view.index)
