"""Which options go together, and with which family and kind of model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from countfit.errors import OptionError
from countfit.families import Family
from countfit.latent import kinds
from countfit.model.shrinkage_options import SHRINKAGE_OPTIONS, shrinks
from countfit.notes import Note

SURVEY_OPTIONS = ("sampling_weights", "strata", "fpc")
# The sandwiches that clusters can have.
ADJUSTED = ("CR2", "CR3")
CLUSTERED = ("HC0", "HC1", *ADJUSTED)
# Beside the families with a mean alone, these have a GLM's equations once their further parameters are held.
GLMS_WITH_PARAMETERS = ("negbin", "tweedie")

# Uses of an option that a model may refuse though it takes the option, each as a message names it.
HAC = 'cov="HAC"'
HC1 = 'cov="HC1"'
ROW_SANDWICH = "cov="
SEVERAL_CLUSTERINGS = "two cluster columns or more"
FIRTH = 'penalty="firth"'
SHRINKING = "penalty="
SEVERAL_POINTS = "quadrature="
# An option with only one value beside its default is named with that.
SPELLINGS = {"information": 'information="expected"', "method": 'method="fisher"'}


class Rules(NamedTuple):
    """What one kind of model takes, with the wording of its `refusal`.

    It refuses the options and uses in `refused`, which has the remedy for each. If it lists the only options that it
    `takes`, any other is refused with the general `remedy`.
    """

    refusal: str
    refused: Mapping[str, str]
    takes: frozenset[str] | None = None
    remedy: str = ""
    check_family: Callable[[Family], None] | None = None

    def check(self, given: Mapping[str, Any], clusterings: int, family: Family | None = None) -> None:
        """Refuse the family, or one of the `given` options, unless this kind of model takes it."""
        if family is not None and self.check_family:
            self.check_family(family)
        for use in _special_uses(given, clusterings):
            if use in self.refused:
                raise OptionError(f"{self.refusal.format(use)} {self.refused[use]}")
        for name in given:
            if name in self.refused or (self.takes is not None and name not in self.takes):
                spelling = SPELLINGS.get(name, f"{name}=")
                raise OptionError(f"{self.refusal.format(spelling)} {self.refused.get(name, self.remedy)}")


def _special_uses(given: Mapping[str, Any], clusterings: int) -> Iterator[str]:
    cov = given.get("cov")
    if cov in ("HAC", "HC1"):
        yield HAC if cov == "HAC" else HC1
    if cov and not clusterings:
        yield ROW_SANDWICH
    if clusterings > 1:
        yield SEVERAL_CLUSTERINGS
    if given.get("penalty") == "firth":
        yield FIRTH
    if shrinks(given.get("penalty")):
        yield SHRINKING
    if given.get("quadrature", 1) != 1:
        yield SEVERAL_POINTS


def _check_absorbing_family(family: Family) -> None:
    if not family.can_absorb:
        raise OptionError(
            f"absorb= can't be used with the {family.name} family and the {family.link.name} link. It takes "
            "poisson, quasipoisson, negbin, gamma and tweedie (log link), binomial (logit, probit, cloglog) and "
            "gaussian (identity). Otherwise enter the factor in the formula, or as a random effect (1 | g)."
        )


def _check_mixed_family(family: Family) -> None:
    if family.quasi or family.support == "nominal":
        reason = "has no likelihood to integrate" if family.quasi else "can't have random effects"
        raise OptionError(
            f"The {family.name} family {reason}. They go with the count families, such as poisson and negbin, and "
            "with binomial, betabinomial, gamma, tweedie and gaussian. Otherwise take out the random terms and use "
            "cluster= or absorb=."
        )
    if family.parts[0].bounded or (family.link.has_units and family.link.name != "identity"):
        raise OptionError(
            f"Under the {family.link.name} link, a normal random effect can give a mean that isn't valid. "
            f"Use the {family.links[0]} link."
        )


def _check_gee_family(family: Family) -> None:
    is_glm = len(family.parts) == 1 or family.name in GLMS_WITH_PARAMETERS
    if not is_glm or family.support == "nominal":
        raise OptionError(
            f"A GEE models only the mean, and the {family.name} family has more to it. Use poisson, whose errors then "
            "hold for any counts, or negbin, binomial, gamma or gaussian; or use cluster= without correlation=."
        )


def _check_family_of_ranges(family: Family) -> None:
    if family.support != "counts" or family.quasi:
        raise OptionError(
            f"between() needs a distribution of counts, which the {family.name} family isn't. Use one such as "
            'family="poisson" or "negbin".'
        )


_BASIC = frozenset(
    {"family", "link", "zero_link", "theta", "power", "dispersion", "exposure", "offset", "weights", "freq"}
    | {"cluster", "encoding", "correct", "subset"}
)
_WITH_LATENT = _BASIC | {"cov", "quadrature", "start", "time"}
_OBSERVED = "Its errors are from the observed information."
_NEWTON = "It is fitted by Newton's method."
_SEPARATION = "Separation is reported as an infinite estimate."
_AS_A_TERM = "Enter the factor in the formula, or as a random effect (1 | g)."
_NO_GEE = "Use cluster= alone, or a random effect (1 | g)."
_FIXED_CURVE = "For a curve with fixed degrees of freedom, write ns(x, df = 4)."

ABSORBED = Rules(
    "absorb= can't be used with {}.",
    {},
    _WITH_LATENT | {"absorb", "scale", "information", "lags", *SURVEY_OPTIONS},
    "Leave that out, or enter the factor in the formula.",
    _check_absorbing_family,
)
RANDOM = Rules(
    "A model with random effects can't take {}.",
    {
        "scale": "For overdispersion, use negbin; gamma and gaussian estimate their own.",
        "information": _OBSERVED,
        "method": _NEWTON,
        "correlation": "The random effects model it; for a GEE, take them out.",
        **dict.fromkeys(
            SURVEY_OPTIONS,
            "That would need a weight for each stage. Take out the random terms, and give the PSUs as cluster=.",
        ),
        FIRTH: _SEPARATION,
        SHRINKING: "Take out the random terms, and enter their groups as penalized factors.",
        HAC: "Take out the random terms, or model the correlation with ar1(t).",
        ROW_SANDWICH: "Its rows aren't independent; for robust errors, give the outermost grouping as cluster=.",
        SEVERAL_CLUSTERINGS: "Give the outermost grouping as cluster=.",
    },
    _WITH_LATENT,
    "Leave that out, or take out the random terms.",
    _check_mixed_family,
)
GEE = Rules(
    "A GEE can't take {}.",
    {
        "freq": "Each of its rows is one observation of a cluster, so repeat the rows instead.",
        "scale": "It estimates the scale, and its errors don't depend on it.",
        "dispersion": "Its errors hold where the variance differs between rows, so leave that out.",
        HC1: 'Leave out cov=, or for few clusters use "CR2" or "CR3".',
        SEVERAL_CLUSTERINGS: "Give the outermost as cluster=, or leave out correlation=.",
    },
    _WITH_LATENT | {"correlation", "information", "method"},
    "Leave that out, or use cluster= without correlation=.",
    _check_gee_family,
)
OF_LATENT = {kinds.ABSORBED: ABSORBED, kinds.RANDOM: RANDOM, kinds.GEE: GEE}
SHRINKAGE = Rules(
    "A ridge, lasso or elastic net can't take {}.",
    {
        "absorb": "Enter the factor in the formula, and name the other terms in penalize=.",
        "start": "It finds its own start.",
        "method": "It is fitted by proximal Newton steps.",
        "quadrature": "That is for random effects.",
        "sampling_weights": "It has no standard errors, so give them as weights=.",
        SEVERAL_CLUSTERINGS: "Give the one column whose groups stay whole in the folds.",
    },
    _BASIC | {"penalty", "scale", *SHRINKAGE_OPTIONS},
    "It has no standard errors or tests. Leave that out, or the penalty.",
)
SMOOTHS = Rules(
    "A model with smooths can't take {}.",
    {
        "penalty": f"They have a penalty of their own. {_FIXED_CURVE}",
        "absorb": f"{_AS_A_TERM} {_FIXED_CURVE}",
        "correlation": f"{_NO_GEE} {_FIXED_CURVE}",
        **dict.fromkeys(("method", "start"), "The search for the smoothness takes its own steps, so leave that out."),
        SEVERAL_POINTS: f"Beside a smooth, random effects have Laplace's approximation. {_FIXED_CURVE}",
    },
)
SURVEY = Rules(
    "A survey can't take {}.",
    {
        "cov": "Its errors come from its design, so leave that out.",
        "correlation": "Its errors come from its design, and cluster= allows for any correlation within a PSU.",
        "freq": "Each of its rows is one sampled unit, so repeat the rows instead.",
        SEVERAL_CLUSTERINGS: "Give the primary sampling units, those of the first stage, as cluster=.",
    },
)
# These need exact counts, or their expected information.
RANGES = Rules(
    "A response of ranges, between(), can't take {}.",
    {
        "absorb": _AS_A_TERM,
        "scale": 'For overdispersion, use family="negbin".',
        "correlation": _NO_GEE,
        "information": _OBSERVED,
        "method": _NEWTON,
        FIRTH: _SEPARATION,
    },
    check_family=_check_family_of_ranges,
)


def check_together(given: Mapping[str, Any], clusterings: int) -> None:
    """Refuse any of the `given` options that lacks another which it needs, or that another rules out."""
    if any(name in given for name in SURVEY_OPTIONS):
        SURVEY.check(given, clusterings)
        if "fpc" in given and "strata" in given and "sampling_weights" not in given:
            raise OptionError("With strata= and fpc=, give sampling_weights= too; it may be 1, if they are all equal.")
    _check_covariance(given, clusterings)
    if "correlation" in given:
        _check_correlation(given, clusterings)
    if shrinks(given.get("penalty")):
        SHRINKAGE.check(given, clusterings)
    else:
        for name in sorted(given.keys() & SHRINKAGE_OPTIONS):
            raise OptionError(f'{name}= goes with a penalty. Add penalty="ridge", "lasso" or "elastic_net".')


def _check_covariance(given: Mapping[str, Any], clusterings: int) -> None:
    cov = given.get("cov")
    if cov == "HAC":
        if clusterings:
            raise OptionError(
                'cov="HAC" allows for any correlation among the rows of one time, and takes no cluster=. '
                "With many units and few times, use cluster= alone."
            )
        if "time" not in given:
            raise OptionError('cov="HAC" needs time=, the column that has each row\'s time.')
    elif "lags" in given:
        raise OptionError('lags= is for cov="HAC". Give that too, with time=.')
    elif clusterings and cov is not None and cov not in CLUSTERED:
        raise OptionError(f'cov="{cov}" is for independent rows. With cluster=, leave cov out or use "CR{cov[-1]}".')
    elif cov in ADJUSTED and not clusterings:
        raise OptionError(f'cov="{cov}" needs cluster=. For independent rows, use cov="HC{cov[-1]}".')


def _check_correlation(given: Mapping[str, Any], clusterings: int) -> None:
    from countfit.latent.gee.kinds import CORRELATIONS

    name = given["correlation"]
    if not clusterings:
        raise OptionError("correlation= is that among the rows of a cluster. Name their column in cluster=.")
    if CORRELATIONS[name].needs_times and "time" not in given:
        raise OptionError(f'correlation="{name}" needs time=, the column that has each row\'s time or visit.')


def check_with_family(given: Mapping[str, Any], family: Family) -> None:
    """Refuse one of the `given` options that has no meaning in this family."""
    scale = given.get("scale")
    if scale == "deviance" and not family.has_deviance:
        raise OptionError(f'The {family.name} family has no deviance; use scale="pearson".')
    if "dispersion" in given and not family.extra:
        held = [f"{name} is fixed" for name in ("theta", "power") if name in given]
        reason = held[0] if held else f"the {family.name} family has no dispersion parameter"
        raise OptionError(f"dispersion= can't be used, as {reason}. Use it with negbin, for example.")
    if "exposure" in given:
        require_exposure_applies(family)
    if isinstance(scale, str) and family.support == "nominal":
        raise OptionError("A multinomial's scale can't be estimated from single responses. Give a number.")


def require_exposure_applies(family: Family) -> None:
    """Refuse an exposure, in a fit or for new data, if the family's mean is a probability."""
    if family.support in ("trials", "nominal"):
        raise OptionError(
            f"An exposure would multiply the {family.name} family's probabilities. For the chance of any event "
            'in a time t, use family="binomial", link="cloglog" and offset(log(t)).'
        )


def idle_time_notes(given: Mapping[str, Any]) -> list[Note]:
    """A note on a time that the fit was given, and that nothing in its errors uses."""
    if "time" not in given or "correlation" in given or given.get("cov") == "HAC":
        return []
    message = (
        "time= only orders the rows for checks here, and the standard errors don't allow for correlation along it. "
        'For that, add cov="HAC", or correlation= with cluster=.'
    )
    return [Note("time", message)]
