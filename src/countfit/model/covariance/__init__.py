"""Estimators of the covariance. Each takes any model's bread and scores."""

from countfit.design.spec import Spec
from countfit.model.combinations import ADJUSTED
from countfit.model.covariance.base import Covariance, ModelBased
from countfit.model.covariance.sandwich import Sandwich
from countfit.model.covariance.withheld import Withheld
from countfit.model.options import Options
from countfit.model.shrinkage_options import shrinks

__all__ = ["Covariance", "covariance_for"]


def covariance_for(options: Options, spec: Spec) -> Covariance:
    """The estimator that the options ask for."""
    if shrinks(options.penalty):
        return Withheld()
    if options.is_survey:
        from countfit.model.covariance.survey import SurveyDesign

        return SurveyDesign("HC0", spec.clusters)
    if options.cov == "HAC":
        from countfit.model.covariance.hac import Cosines, NeweyWest

        return Cosines("HAC") if options.lags is None else NeweyWest("HAC", int(options.lags))
    if options.cluster is not None:
        from countfit.model.covariance.clustered import Clustered, Jackknife

        names = tuple(given if isinstance(given, str) else "the given groups" for given in options.clusters.values())
        kind = Jackknife if options.cov in ADJUSTED else Clustered
        return kind(options.cov or "HC0", names, spec.clusters, is_asymptotic=options.correlation is not None)
    if options.cov is not None:
        return Sandwich(options.cov)
    penalty = options.settings_for(spec).penalty
    return ModelBased(penalty.information if penalty else f"the {options.information} information")
