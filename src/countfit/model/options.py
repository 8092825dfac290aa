"""The arguments of a fit, checked before any data are read."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from countfit.errors import OptionError, require_choice, suggestion
from countfit.families import Family, make_family, takes_theta

INPUTS = ("exposure", "offset", "weights", "freq")


@dataclass(frozen=True, eq=False)
class Options:
    """As `cf.fit` documents them."""

    family: str | Family | type[Family] = "poisson"
    link: str | None = None
    zero_link: str | None = None
    exposure: Any = None
    offset: Any = None
    weights: Any = None
    freq: Any = None
    scale: str | float | None = None
    theta: float | None = None
    dispersion: str | None = None
    information: str = "observed"
    method: str = "newton"

    def __post_init__(self) -> None:
        require_choice("information", self.information, ("observed", "expected"))
        require_choice("method", self.method, ("newton", "fisher"))
        if isinstance(self.scale, str):
            require_choice("scale", self.scale, ("pearson", "deviance"))
        elif self.scale is not None and (
            isinstance(self.scale, bool) or not (isinstance(self.scale, Real) and 0 < float(self.scale) < float("inf"))
        ):
            raise OptionError(f'scale must be "pearson", "deviance" or a positive number, not {self.scale!r}.')

    @classmethod
    def of(cls, **given: Any) -> "Options":
        for name in given.keys() - NAMES:
            raise OptionError(f"A fit has no option {name!r}. {suggestion(name, NAMES)}")
        return cls(**given)

    def changed(self, changes: dict[str, Any]) -> "Options":
        """With these changes. A new family drops the settings of the old one that it has no use for."""
        kept = {name: getattr(self, name) for name in NAMES}
        if "family" in changes:
            family = make_family(changes["family"])
            usable = {
                "link": self.link in family.links and not isinstance(changes["family"], Family),
                "zero_link": any(part.role == "zero" for part in family.parts),
                "theta": takes_theta(changes["family"]),
                "dispersion": bool(family.extra),
            }
            kept |= {name: None for name, wanted in usable.items() if not wanted}
        return Options.of(**(kept | changes))

    def errors_in_words(self) -> str:
        return f"from the {self.information} information"

    def scale_rule(self, family: Family) -> str | float:
        """ "pearson", "deviance" or the number that multiplies the variances."""
        if self.scale is None:
            return "pearson" if family.quasi or family.free_scale else 1.0
        return self.scale if isinstance(self.scale, str) else float(self.scale)

    def check_against(self, family: Family) -> None:
        if self.scale == "deviance" and not family.has_deviance:
            raise OptionError(f'The {family.name} family has no deviance; use scale="pearson".')
        if self.dispersion is not None and not family.extra:
            reason = "theta is fixed" if self.theta else f"the {family.name} family has no dispersion parameter"
            raise OptionError(f"dispersion= can't be used, as {reason}. Use it with negbin, for example.")
        if self.exposure is not None and family.response in ("proportion", "category"):
            raise OptionError(
                f"An exposure would multiply the {family.name} family's probabilities. For the chance of any event "
                'in a time t, use family="binomial", link="cloglog" and offset(log(t)).'
            )
        if isinstance(self.scale, str) and family.response == "category":
            raise OptionError("A multinomial's scale can't be estimated from single responses. Give a number.")


NAMES = tuple(field.name for field in fields(Options))
