"""The arguments of a fit, checked before any data are read."""

from dataclasses import dataclass, fields
from typing import Any, get_args

import numpy as np

from countfit.arguments import is_between, require_whole
from countfit.caching import cached_property
from countfit.choices import CorrelationName, CovarianceName, FittingMethod, InformationKind, ScaleRule
from countfit.design.spec import Spec
from countfit.errors import OptionError, require_choice, suggestion
from countfit.families import Family, make_family, takes_power, takes_theta
from countfit.latent.fitter import Settings
from countfit.latent.kinds import kind_of
from countfit.model import combinations
from countfit.model.shrinkage_options import L1_RATIOS, check_shrinkage, check_strength, elastic_net, shrinks, unused_by
from countfit.solver.penalties import NO_PENALTY, PENALTIES, Penalty

INPUTS = ("exposure", "offset", "weights", "freq")
# The further options that name a column, or give a value for each row.
DEPENDENCE_INPUTS = ("time", *combinations.SURVEY_OPTIONS)
# A longer list can only be a label for each row.
MOST_LISTED_COLUMNS = 4
# The usual fit has only these, and the checks of the others would take a noticeable part of a small one.
CHECKED_WITH_THE_DATA = {"family", "link", "exposure", "offset"}
DEFAULT_FAMILY = "poisson"
CLUSTERS = ("cluster", "second cluster", "third cluster")


@dataclass(frozen=True, eq=False)
class Options:
    """The options of a fit, as `cf.fit` documents them. `family` is None where none was named."""

    family: str | Family | type[Family] | None = None
    link: str | None = None
    zero_link: str | None = None
    exposure: Any = None
    offset: Any = None
    weights: Any = None
    freq: Any = None
    scale: str | float | None = None
    theta: float | None = None
    power: float | None = None
    dispersion: str | None = None
    absorb: Any = None
    information: str = "observed"
    method: str = "newton"
    cov: str | None = None
    cluster: Any = None
    correlation: str | None = None
    time: Any = None
    lags: int | None = None
    sampling_weights: Any = None
    strata: Any = None
    fpc: Any = None
    subset: str | None = None
    penalty: str | Penalty | None = None
    strength: float | str | None = None
    l1_ratio: float | None = None
    penalize: Any = None
    quadrature: int | None = None
    encoding: str | None = None
    start: Any = None
    correct: bool = True

    def __post_init__(self) -> None:
        if self.given.keys() <= CHECKED_WITH_THE_DATA:
            return
        self._check_values()
        combinations.check_together(self.given, len(self.clusters))

    def _check_values(self) -> None:
        if not isinstance(self.correct, bool | np.bool_):
            raise OptionError(f"correct must be True or False, not {self.correct!r}.")
        require_choice("information", self.information, get_args(InformationKind))
        require_choice("method", self.method, get_args(FittingMethod))
        if self.cov is not None:
            require_choice("cov", self.cov, get_args(CovarianceName))
        if self.lags is not None:
            require_whole("lags", self.lags, 0)
        if self.correlation is not None:
            require_choice("correlation", self.correlation, get_args(CorrelationName))
        if self.penalty is not None and not isinstance(self.penalty, Penalty):
            require_choice("penalty", self.penalty, [*PENALTIES, *L1_RATIOS])
        if self.strength is not None:
            check_strength(self.strength)
        if shrinks(self.penalty):
            check_shrinkage(self.given)
        if self.quadrature is not None:
            from countfit.latent.random.quadrature import MOST_POINTS

            if require_whole("quadrature", self.quadrature, 1) > MOST_POINTS:
                raise OptionError(f"quadrature={self.quadrature} is too many points; the limit is {MOST_POINTS}.")
        if isinstance(self.scale, str):
            require_choice("scale", self.scale, get_args(ScaleRule))
        elif self.scale is not None and not is_between(self.scale, 0):
            raise OptionError(f'scale must be "pearson", "deviance" or a positive number, not {self.scale!r}.')

    @classmethod
    def of(cls, **given: Any) -> "Options":
        for name in given.keys() - NAMES:
            raise unknown_option(name)
        return cls(**given)

    def changed(self, changes: dict[str, Any]) -> "Options":
        """These options with some changes. A new family drops the settings that it has no use for."""
        kept = {name: getattr(self, name) for name in NAMES}
        if "family" in changes:
            family = make_family(changes["family"] or DEFAULT_FAMILY)
            usable = {
                "link": self.link in family.links and not isinstance(changes["family"], Family),
                "zero_link": family.has_zero_part,
                "theta": takes_theta(changes["family"] or DEFAULT_FAMILY),
                "power": takes_power(changes["family"]),
                "dispersion": bool(family.extra),
            }
            kept |= {name: None for name, wanted in usable.items() if not wanted}
        if "cov" in changes and changes["cov"] != "HAC":
            kept["lags"] = None
        if "penalty" in changes:
            kept |= dict.fromkeys(unused_by(changes["penalty"]))
        return Options.of(**(kept | changes))

    @property
    def clusters(self) -> dict[str, Any]:
        """Each clustering, as a column's name or as values."""
        given = self.cluster
        if not isinstance(given, list | tuple) or len(given) > MOST_LISTED_COLUMNS:
            return {} if given is None else {CLUSTERS[0]: given}
        if not 1 <= len(given) <= len(CLUSTERS):
            raise OptionError(f"cluster takes from one to three columns, not {len(given):,}.")
        return dict(zip(CLUSTERS, given, strict=False))

    @property
    def absorbed(self) -> tuple[str, ...]:
        names = () if self.absorb is None else self.absorb if isinstance(self.absorb, list | tuple) else [self.absorb]
        if not all(isinstance(name, str) for name in names):
            raise OptionError('absorb takes the names of columns, as in absorb=["firm", "year"].')
        return tuple(dict.fromkeys(names))

    @property
    def by_row(self) -> dict[str, Any]:
        """The options that name a column, or give a value for each row."""
        return {name: getattr(self, name) for name in (*INPUTS, *DEPENDENCE_INPUTS)} | self.clusters

    @property
    def is_robust(self) -> bool:
        return self.cov is not None or self.cluster is not None or self.is_survey

    @property
    def is_survey(self) -> bool:
        return self.sampling_weights is not None or self.strata is not None or self.fpc is not None

    @property
    def dependence(self) -> str:
        """What says that the rows are no independent sample, as a message names it; empty if nothing does."""
        if self.is_survey:
            return "the survey's design"
        if self.cluster is not None:
            return "cluster="
        return 'cov="HAC"' if self.cov == "HAC" else ""

    def scale_rule(self, family: Family) -> str | float:
        """How the scale is found: "pearson", "deviance", or the number itself."""
        if self.scale is None:
            return "pearson" if family.quasi or family.free_scale or self.correlation else 1.0
        return self.scale if isinstance(self.scale, str) else float(self.scale)

    @cached_property
    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults. An empty `absorb` is none."""
        given = {
            name: value
            for name, default in DEFAULTS.items()
            if (value := getattr(self, name)) is not default
            and not (isinstance(value, str | np.bool_) and value == default)
        }
        if "absorb" in given and not self.absorbed:
            del given["absorb"]
        return given

    @cached_property
    def settings(self) -> Settings:
        """What the fitter needs of these."""
        if shrinks(self.penalty):
            return Settings(elastic_net(self.given))
        penalty = PENALTIES[self.penalty] if isinstance(self.penalty, str) else self.penalty or NO_PENALTY
        return Settings(penalty, self.information == "expected", self.quadrature, self.correct)

    def settings_for(self, spec: Spec, scale: str | float | None = None) -> Settings:
        """The `settings`, with the penalty of any smooths. In that, `scale` takes the place of the option."""
        if not spec.smooths:
            return self.settings
        from countfit.solver.penalties.smooth.penalty import SmoothPenalty

        return self.settings._replace(penalty=SmoothPenalty(scale or self.scale, self.settings.expected))

    def checked_family(self) -> Family:
        """The family that these ask for, unless another of them has no meaning with it."""
        family = make_family(self.family or DEFAULT_FAMILY, self.link, self.zero_link, self.theta, self.power)
        if self.absorbed:
            self.check(combinations.ABSORBED, family)
        combinations.check_with_family(self.given, family)
        return family

    def check(self, rules: combinations.Rules, family: Family) -> None:
        """Refuse the family or an option, unless the kind of model with these rules takes it."""
        rules.check(self.given, len(self.clusters), family)

    def check_model(self, spec: Spec, family: Family) -> None:
        """Refuse the family or an option that the model's smooths or latent effects don't take."""
        if spec.smooths:
            self.check(combinations.SMOOTHS, family)
        if rules := combinations.OF_LATENT.get(kind_of(spec)):
            self.check(rules, family)


DEFAULTS = {field.name: field.default for field in fields(Options)}
NAMES = tuple(DEFAULTS)


def unknown_option(name: str) -> OptionError:
    """The error for a keyword that is no option of a fit."""
    return OptionError(f"A fit has no option {name!r}. {suggestion(name, NAMES)}")
