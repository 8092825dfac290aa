"""Per-row likelihoods and distributions. A family never sees the design matrix."""

from functools import lru_cache

from countfit.errors import OptionError, require_choice
from countfit.families.base import Eta, Family, Part
from countfit.families.binomial import Binomial, QuasiBinomial
from countfit.families.compoisson import ConwayMaxwellPoisson
from countfit.families.continuous import Gamma, Gaussian
from countfit.families.counts import CountFamily
from countfit.families.genpoisson import GeneralizedPoisson
from countfit.families.multinomial import Multinomial
from countfit.families.negbin import NegativeBinomial, NegativeBinomial1
from countfit.families.outcome import Outcome
from countfit.families.poisson import Poisson, QuasiPoisson
from countfit.families.truncated import Truncated, Wrapper
from countfit.families.two_part import Hurdle, Inflated, TwoPart

__all__ = ["FAMILIES", "CountFamily", "Eta", "Family", "Outcome", "Part", "make_family", "negbin_form", "takes_theta"]

# name: (the base family, what wraps it)
FAMILIES: dict[str, tuple[type[Family], type[Wrapper] | None]] = {
    "poisson": (Poisson, None),
    "quasipoisson": (QuasiPoisson, None),
    "negbin": (NegativeBinomial, None),
    "negbin1": (NegativeBinomial1, None),
    "zip": (Poisson, Inflated),
    "zinb": (NegativeBinomial, Inflated),
    "hurdle_poisson": (Poisson, Hurdle),
    "hurdle_negbin": (NegativeBinomial, Hurdle),
    "truncated_poisson": (Poisson, Truncated),
    "truncated_negbin": (NegativeBinomial, Truncated),
    "genpoisson": (GeneralizedPoisson, None),
    "compoisson": (ConwayMaxwellPoisson, None),
    "gaussian": (Gaussian, None),
    "binomial": (Binomial, None),
    "quasibinomial": (QuasiBinomial, None),
    "gamma": (Gamma, None),
    "multinomial": (Multinomial, None),
}
# What other programs call them, for suggestions.
_SYNONYMS = dict.fromkeys(("nb", "nb2", "nbinom", "nbinom2", "negative_binomial"), "negbin")
_SYNONYMS |= {"nb1": "negbin1", "nbinom1": "negbin1", "normal": "gaussian", "logistic": "binomial", "cmp": "compoisson"}
_SYNONYMS |= {"zero_inflated_poisson": "zip", "zero_inflated_negbin": "zinb"}


def make_family(
    family: str | Family | type[Family],
    link: str | None = None,
    zero_link: str | None = None,
    theta: float | None = None,
) -> Family:
    """The family that `cf.fit`'s arguments ask for."""
    if isinstance(family, Family):
        if link not in (None, family.link.name) or zero_link is not None or theta is not None:
            raise OptionError("With a Family object, give the link and any other setting to its constructor.")
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return make_family(family(link), None, zero_link, theta)
    require_choice("family", family, FAMILIES, _SYNONYMS)
    if not all(value is None or isinstance(value, str) for value in (link, zero_link)):
        raise OptionError('A link is given by its name, as in link="log".')
    return _named(family, link, zero_link, theta) if theta is None else _build(family, link, zero_link, theta)


def takes_theta(family: object) -> bool:
    return isinstance(family, str) and FAMILIES[family][0] is NegativeBinomial


def negbin_form(family: Family) -> str | None:
    """The name of the family that is this one with negative binomial counts in place of Poisson ones."""
    kind, wrapper = FAMILIES.get(family.name, (Family, None))
    if not issubclass(kind, Poisson):
        return None
    return next(name for name, parts in FAMILIES.items() if parts == (NegativeBinomial, wrapper))


def _build(name: str, link: str | None, zero_link: str | None, theta: float | None) -> Family:
    kind, wrapper = FAMILIES[name]
    if theta is not None and not takes_theta(name):
        users = ", ".join(filter(takes_theta, FAMILIES))
        raise OptionError(f"theta can't be fixed in the {name} family, only in {users}.")
    if zero_link is not None and not (wrapper and issubclass(wrapper, TwoPart)):
        raise OptionError(f"The {name} family has no zero part, so leave out zero_link, or use zip or zinb.")
    base = NegativeBinomial(link, theta) if kind is NegativeBinomial else kind(link)
    if wrapper is None:
        return base
    assert isinstance(base, Poisson | NegativeBinomial)
    return wrapper(name, base, zero_link) if issubclass(wrapper, TwoPart) else wrapper(name, base)


_named = lru_cache(_build)
