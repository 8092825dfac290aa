"""The cautions that go with a recommendation."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from countfit.analysis.adequacy import LEVEL
from countfit.api.fit import Fit
from countfit.checking.collinearity import INFLATED
from countfit.checking.completed import completed
from countfit.checking.influence import INFLUENTIAL
from countfit.checking.verdict import Check
from countfit.families.totals import is_poisson
from countfit.model.overdispersion import dispersion_ratio
from countfit.numerals import size_phrase

# The checks behind the cautions, each with what makes it one.
CAUTION_RULES: dict[str, Callable[[Check], bool]] = {
    "mean": lambda check: check["p_value"].min() <= LEVEL,
    "influence": lambda check: np.nanmax(check["cooks_d"].to_numpy(), initial=0.0) > INFLUENTIAL,
    "vif": lambda check: check["se_factor"].max() >= INFLATED,
}


def cautions(best: Fit, checks: Mapping[str, Check]) -> Iterator[str]:
    """Sentences on the problems that no choice of family cures."""
    takes_quasipoisson = is_poisson(best._estimate.family) and not best._estimate.design.spec.random
    for note in best.notes:
        if note.code != "overdispersion" or not takes_quasipoisson:
            yield note.message
            continue
        ratio = dispersion_ratio(completed(best._estimate))
        yield (
            f"X2/df is {size_phrase(ratio)}, which points to some overdispersion. quasipoisson, whose standard errors "
            f"are {size_phrase(ratio**0.5)} times as large, is the cautious choice."
        )
    yield from (note.message for note in best.corrections)
    yield from (checks[name].verdict for name, test in CAUTION_RULES.items() if name in checks and test(checks[name]))
    options = best._estimate.options
    if options.is_survey:
        yield "The standard errors follow the design, but the comparison of the families takes the rows as independent."
        if options.sampling_weights is not None:
            yield "The summary and the table use the sampling weights. The checks judge the rows without them."
    elif options.clusters:
        yield "The standard errors allow for the clusters, but the comparison of the families doesn't."
    elif best._estimate.requested.is_along_time:
        yield "The standard errors allow for time, but the comparison of the families doesn't."
    if options.weights is not None and best._estimate.family.support == "counts":
        yield (
            "The comparison and a Poisson's own errors take the weights as precisions, so their size matters. "
            "Give a survey's weights as sampling_weights=."
        )
