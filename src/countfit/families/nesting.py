"""Whether one family is a special case of another, from what each family declares."""

from countfit.families.base import Family


def reduction(larger: Family, smaller: Family) -> dict[str, float] | None:
    """Return, for each role that only `larger` has, the constant predictor at which it becomes `smaller`.

    That is infinite where `smaller` lies on a boundary. None if it isn't a special case. Links aren't looked at.
    """
    if larger.signature == smaller.signature:
        return {}
    for case in larger.special_cases():
        if (rest := reduction(case.family, smaller)) is not None:
            return rest | case.at
    if (freed := smaller.freed()) and (rest := reduction(larger, freed.family)) is not None:
        return rest | freed.at
    return None
