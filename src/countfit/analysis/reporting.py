"""An analysis as the plain data that its report is written from."""

import os
from typing import TYPE_CHECKING

from countfit.analysis.printing import by_cause, comparison_rows, effect_rows, effects_verdict
from countfit.report.comparison import Recommendation
from countfit.report.document import report_analysis

if TYPE_CHECKING:
    from countfit.analysis.result import Analysis


def write_report(analysis: "Analysis", path: str | os.PathLike[str], title: str | None) -> None:
    found = Recommendation(
        formula=analysis.formula,
        options=analysis.options,
        response=str(analysis.response),
        estimates={name: fit._estimate for name, fit in analysis.fits.items()},
        name=analysis.recommended,
        conclusion=analysis.conclusion,
        reasons=analysis.reasons,
        cautions=analysis.cautions,
        notes=analysis.best.notes,
        checks=analysis.checks,
        comparison=comparison_rows(analysis.comparison),
        statuses=list(analysis.comparison["status"]),
        effects=analysis.effects,
        effect_tables=effect_rows(analysis.effects, across=5),
        effects_verdict=effects_verdict(analysis.effects),
        failures=by_cause(analysis.failures),
        skipped=by_cause(analysis.skipped),
    )
    report_analysis(path, found, title)
