"""The methods paragraph: what was done, as a paper would say it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy

from countfit.checking import budget
from countfit.checking.dependence import dependence_tests, places_phrase
from countfit.checking.specification import mean_tests, passed_phrases
from countfit.checking.unweighted import unweighted
from countfit.checking.verdict import Check
from countfit.design.smooths.learning import smooth_settings
from countfit.errors import joined, listing
from countfit.families.scale_parameter import is_linear_normal
from countfit.model.fitted import FittedModel
from countfit.numerals import df_text
from countfit.report.recommendation import Step
from countfit.report.shrinkage import shrinkage_methods
from countfit.version import __version__

CHECKS = {
    "gof": "the overall fit",
    "mean": "the totals in bins of the fitted mean",
    "overdispersion": "the dispersion",
    "zero_inflation": "the number of zeros",
}
INPUTS = {
    "exposure": "{} as the exposure",
    "offset": "{} as an offset",
    "weights": "{} as prior weights",
    "freq": "{} as frequencies",
    "sampling_weights": "{} as sampling weights",
}
BASES = {
    "tp": "thin-plate regression",
    "cr": "cubic regression",
    "cc": "cyclic cubic",
    "ps": "difference-penalized cubic",
}
# What each correction allows for, by its code.
ALLOWED_FOR = {
    "robust": "a variance that isn't the model's",
    "jackknife": "few clusters, rows or periods (Satterthwaite's df)",
    "small_sample": "a variance estimated from few rows or groups",
    "incidental": "the bias from absorbed effects",
    "limit": "infinite estimates",
    "scale": "exactly fitted rows or absorbed levels",
    "reference": "a first level without events",
    "zero_part": "the exposure in the zero part",
    "basis": "a smooth whose default basis was too small",
    "smoothness": "the doubt about how smooth a curve is",
    "moderated": "the noise in each response's own dispersion",
}


def allowed_for(estimate: FittedModel) -> str:
    """A phrase for what the fit's corrections allow for; empty if it has none."""
    phrases = [ALLOWED_FOR.get(note.code, note.code) for note in estimate.corrections]
    return joined(list(dict.fromkeys(phrases))) if phrases else ""


def model_name(estimate: FittedModel) -> str:
    """The model's name within a sentence, such as "Poisson regression with random effects"."""
    return f"{estimate.family.full_name} regression {estimate.latent.qualifier}".rstrip()


def methods(
    estimate: FittedModel,
    checks: Mapping[str, Check],
    candidates: Sequence[FittedModel] = (),
    steps: Sequence[Step] = (),
) -> str:
    """The methods paragraph. `candidates` are the models that this one was chosen among, and `steps` its repairs."""
    sentences = [*_model(estimate), *_repairs(steps), *_choice(candidates)]
    if steps or len(candidates) > 1:
        sentences.append("Intervals and p-values don't allow for the model's having been chosen by the data.")
    sentences += _inference(estimate)
    sentences += [*_assumptions(estimate, checks), *_checking(checks)]
    libraries = f"NumPy {np.__version__} and SciPy {scipy.__version__}"
    return " ".join([*sentences, f"The analysis used countfit {__version__}, with {libraries}."])


def _model(estimate: FittedModel) -> Iterator[str]:
    """The sentences on the response, the family, the inputs and each part's terms."""
    family = estimate.family
    options = estimate.options
    spec = estimate.design.spec
    assert spec.response is not None
    inputs = [
        phrase.format(node.label if isinstance(getattr(options, name), str) else "given values")
        for name, phrase in INPUTS.items()
        if (node := spec.inputs.get(name))
    ]
    given = joined([f"the {family.link.name} link", *inputs])
    subject = f"{spec.response.label} in {estimate.nobs:,} observations"
    yield f"We modelled {subject} by {model_name(estimate)}, using {given}."
    if spec.subset is not None:
        whole = ", as a domain of the whole survey" if options.is_survey else ""
        yield f"We used the rows where {spec.subset.label}{whole}."
    for role, side in spec.sides.items():
        terms = [term.label for term in side.terms if term.variables] + [f"offset({n.label})" for n in side.offsets]
        part = next(part for part in family.parts if part.role == role)
        name = {"zero": f"The zero part ({part.link.name} link)", "dispersion": "The dispersion"}.get(role)
        name = name or ("The count part" if "zero" in spec.sides else "The model")
        if terms:
            named = joined(terms) if len(terms) <= 12 else listing(terms, 12)
            yield f"{name} had the {'terms' if len(terms) > 1 else 'term'} {named}."
        elif role != "dispersion":
            yield f"{name} had no predictors."
    if spec.smooths:
        yield _smooths(estimate)
    if spec.absorbed:
        yield f"Fixed effects of {joined([node.label for node in spec.absorbed])} were absorbed."
    if estimate.latent.points:
        how = "exactly" if is_linear_normal(estimate.family) else f"by {estimate.latent.approximation}"
        yield f"Normal random effects ({listing(estimate.latent.deviations, 12)}) were integrated out {how}."
    if estimate.has_note("missing"):
        yield "Rows with a missing value were left out."


def _repairs(steps: Sequence[Step]) -> Iterator[str]:
    """The sentences on what was changed after seeing the data."""
    if steps:
        changes = joined([step.change for step in steps if step.change], last_comma=True)
        yield (f"We first specified a {steps[0].model}. It failed its checks, and was repaired with {changes}.")


def _assumptions(estimate: FittedModel, checks: Mapping[str, Check]) -> Iterator[str]:
    """The sentences on what the errors assume of the rows, and on the tests of that and of the mean."""
    if estimate.shrinkage is not None:
        return
    spec = estimate.design.spec
    given = " given the random effects" if spec.random else " given the absorbed effects" if spec.absorbed else ""
    assumption = estimate.requested.assumption or f"the rows are independent{given}"
    yield f"We assumed that {assumption}."
    subjects = []
    failed = []
    if "specification" in checks and (of_mean := mean_tests(unweighted(estimate))):
        subjects.append(f"the mean for {joined(passed_phrases(of_mean), last_comma=True)}")
        failed += [test.name for test in of_mean if test.failed]
    of_rows = dependence_tests(unweighted(estimate)) if "independence" in checks else ()
    if places := places_phrase(test for test in of_rows if not test.allowed_for):
        subjects.append(f"the residuals for correlation {places}")
        failed += [f"correlation {test.place}" for test in of_rows if test.failed]
    elif not of_rows:
        yield "The data gave no means to test that."
    if subjects:
        outcome = f"They showed {joined(failed, last_comma=True)}." if failed else "This model passed them."
        yield (
            f"We tested {'; and '.join(subjects)}. These tests shared a {budget.TOTAL:.0%} chance of a false alarm "
            f"(Bonferroni). {outcome}"
        )


def _smooths(estimate: FittedModel) -> str:
    """The sentences on each smooth's basis and size."""
    phrases = []
    for key, node in estimate.design.spec.smooths.items():
        kinds = joined([BASES[kind] for kind in dict.fromkeys(smooth_settings(node).kinds)])
        sizes = " by ".join(map(str, estimate.design.smooths[key].sizes))
        basis = f"a tensor product of {kinds} splines" if node.value == "te" else f"a {kinds} spline"
        phrases.append(f"{node.label} was {basis} of dimension {sizes}")
    named = joined(phrases, last_comma=True) if len(phrases) <= 12 else listing(phrases, 12)
    return f"The smooth {named}. Smooths were tested against zero by the method of Wood (2013)."


def _choice(candidates: Sequence[FittedModel]) -> Iterator[str]:
    """The sentence on how the family was chosen, if there was a choice."""
    if len(candidates) > 1:
        families = joined(list(dict.fromkeys(each.family.full_name for each in candidates)))
        yield (
            f"The family was chosen among {len(candidates)} models of the same rows ({families}), by BIC and by "
            "checks of their fit, with ties going to the simpler."
        )


def _inference(estimate: FittedModel) -> Iterator[str]:
    """The sentences on the estimates, their standard errors, and the intervals and tests."""
    if estimate.shrinkage is not None:
        yield shrinkage_methods(estimate)
        return
    options = estimate.options
    rule = estimate.options.scale_rule(estimate.family)
    how = "quasi-likelihood" if estimate.family.quasi else "maximum likelihood"
    if options.correlation:
        how = f"generalized estimating equations, with an {options.correlation} working correlation"
    if options.sampling_weights is not None:
        how = f"weighted {how}"
    if any(note.code == "incidental" for note in estimate.corrections):
        how = "the modified profile likelihood"
    if estimate.penalty:
        how += f" with {estimate.penalty.label}"
    for name, value in (("theta", options.theta), ("the power", options.power)):
        if value:
            how += f", with {name} held at {value:g}"
    scales = {
        "pearson": "Pearson's X2 over its degrees of freedom",
        "deviance": "the deviance over its degrees of freedom",
    }
    scaled = f", at a scale of {scales.get(str(rule), rule)}" if rule != 1 and not estimate.is_robust else ""
    yield f"Estimates are by {how}. Standard errors are {estimate.estimator.in_words()}{scaled}."
    reference = "the normal distribution"
    if estimate.df.own is not None:
        reference = "t, on each coefficient's own degrees of freedom"
    elif estimate.df.usual is not None:
        reference = f"t on {df_text(estimate.df.usual)} degrees of freedom"
    yield f"Intervals are 95% Wald intervals, and tests of single coefficients are two-sided, from {reference}."
    if (limit := estimate.limit_correction) is not None and len(limit.positions):
        names = listing([estimate.names[j] for j in limit.positions])
        instead = "the likelihood ratio and its profile" if limit.is_profiled else "a fit with a weak normal prior"
        yield f"For {names}, where Wald's method fails, they are from {instead}."
    if corrected := allowed_for(estimate):
        yield f"The results were corrected for {corrected}."


def _checking(checks: Mapping[str, Check]) -> Iterator[str]:
    """The sentence on the checks that gave a test, and on their reference distributions."""
    tested = {name: checks[name] for name in CHECKS if name in checks and checks[name]["p_value"].notna().any()}
    if tested:
        references = {method for check in tested.values() for method in check["method"]}
        calibrated = [
            words
            for method, words in (("simulation", "a seeded simulation from the fit"), ("moments", "their own moments"))
            if method in references
        ]
        tail = ""
        if calibrated:
            tail = f"; where chi-square doesn't hold, statistics were referred to {' or '.join(calibrated)}"
        yield f"Of the distribution and the fit, we tested {joined([CHECKS[name] for name in tested])}{tail}."
