"""The loop that both random searches share."""

from collections import Counter


def search(seeds, verdict, describe, also_listed=()):
    """List each fault, and each verdict of a kind in `also_listed`. Returns whether there was a fault."""
    kinds, faults = Counter(), 0
    for seed in seeds:
        kind, fault = verdict(seed)
        kinds[kind] += 1
        faults += bool(fault)
        if fault or kind in also_listed:
            print(seed, describe(seed), kind, (fault or "")[:150], flush=True)
    print(dict(kinds), f"faults: {faults}")
    return bool(faults)
