"""A seeded search for wrong fits: `python -m tests.search.fits [COUNT [FIRST_SEED]]`."""

import sys
import warnings

import countfit as cf
from tests.search.optimality import Wrong, check
from tests.search.problems import problem
from tests.search.runner import search


def verdict(seed):
    return verdict_on(problem(seed))


def verdict_on(case):
    """What kind of answer the problem got, and the fault if there is one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            fit = cf.fit(case.formula, case.data, correct=False, **case.options)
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


def describe(seed):
    case = problem(seed)
    return " ".join([case.formula, *case.options.values(), str(len(case.data))])


def main(count=20_000, first=0):
    return search(range(first, first + count), verdict, describe, also_listed=["ConvergenceError"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
