"""The public calls that make a zero-inflated, hurdle or truncated family from any count family."""

from countfit.choices import LinkName, ZeroLinkName
from countfit.families.base import Family
from countfit.families.registry import FamilyLike, make_family, name_of
from countfit.families.truncated import Truncated, Wrapper
from countfit.families.two_part import Hurdle, Inflated


def zero_inflated(family: FamilyLike, *, link: LinkName | None = None, zero_link: ZeroLinkName = "logit") -> Family:
    """Return the zero-inflated form of a count family: a structural zero, or else a draw from that family.

    Parameters
    ----------
    family : str, CountFamily or a subclass of it
        The distribution of the counts.
    link : str, optional
        The link of the count part. The default is the family's.
    zero_link : {"logit", "probit", "cloglog", "cauchit"}
        The link of the probability of a structural zero.

    Returns
    -------
    Family
        The `family=` of `cf.fit`, and of `cf.load` for a fit that was saved.

    Examples
    --------
    >>> import countfit as cf
    >>> crabs = cf.datasets.load("crabs")
    >>> cf.fit("satellites ~ 1 | width", crabs, cf.zero_inflated("negbin1")).family
    'zi_negbin1'
    """
    base = make_family(family, link)
    return Inflated(_name(Inflated, base), base, zero_link)


def hurdle(family: FamilyLike, *, link: LinkName | None = None, zero_link: ZeroLinkName = "logit") -> Family:
    """Return the hurdle form of a count family: a zero, or else a positive draw from that family.

    Parameters
    ----------
    family : str, CountFamily or a subclass of it
        The distribution of the counts, before its zeros are taken out.
    link : str, optional
        The link of the count part. The default is the family's.
    zero_link : {"logit", "probit", "cloglog", "cauchit"}
        The link of the probability of a zero.

    Returns
    -------
    Family
        The `family=` of `cf.fit`, and of `cf.load` for a fit that was saved.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), cf.hurdle("negbin1"))
    >>> print(fit.coef["zero:width"].round(3))
    -0.497
    """
    base = make_family(family, link)
    return Hurdle(_name(Hurdle, base), base, zero_link)


def truncated(family: FamilyLike, *, link: LinkName | None = None) -> Family:
    """Return the zero-truncated form of a count family: its distribution, given that the count is positive.

    Parameters
    ----------
    family : str, CountFamily or a subclass of it
        The distribution of the counts, before its zeros are taken out.
    link : str, optional
        The link of the mean before truncation. The default is the family's.

    Returns
    -------
    Family
        The `family=` of `cf.fit`, and of `cf.load` for a fit that was saved.

    Examples
    --------
    >>> import countfit as cf
    >>> crabs = cf.datasets.load("crabs").query("satellites > 0")
    >>> cf.fit("satellites ~ width", crabs, cf.truncated("genpoisson")).family
    'truncated_genpoisson'
    """
    base = make_family(family, link)
    return Truncated(_name(Truncated, base), base)


def _name(wrapper: type[Wrapper], base: Family) -> str:
    return name_of((type(base), wrapper)) or f"{wrapper.prefix}_{base.name}"
