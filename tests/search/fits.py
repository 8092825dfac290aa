"""A seeded search for wrong fits: `python -m tests.search.fits [COUNT [FIRST_SEED]]`."""

import sys
import warnings
from collections import Counter

import countfit as cf
from tests.search.optimality import Wrong, check
from tests.search.problems import problem


def verdict(seed):
    """What kind of answer the problem got, and the fault if there is one."""
    case = problem(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            fit = cf.fit(case.formula, case.data, **case.options)
            repr(fit)
            assert fit.null_deviance is None or not fit.null_deviance < 0
            return check(case, fit), None
    except cf.ConvergenceError as error:
        return "ConvergenceError", f"concave, yet: {error}" if case.is_concave else None
    except cf.CountfitError as error:
        return type(error).__name__, None
    except Wrong as error:
        return "wrong", str(error)
    except Exception as error:
        return "foreign exception", repr(error)


def main(count=20_000, first=0):
    kinds, faults = Counter(), 0
    for seed in range(first, first + count):
        kind, fault = verdict(seed)
        kinds[kind] += 1
        if fault or kind == "ConvergenceError":
            faults += bool(fault)
            case = problem(seed)
            print(seed, case.formula, *case.options.values(), len(case.data), kind, (fault or "")[:150], flush=True)
    print(dict(kinds), f"faults: {faults}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
