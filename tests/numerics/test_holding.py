from contextlib import contextmanager

from countfit.numerics.holding import shared


def test_a_setting_lasts_from_its_first_holder_to_its_last():
    events = []

    @shared
    @contextmanager
    def setting():
        events.append("set")
        yield
        events.append("restored")

    first, second = setting(), setting()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert events == ["set"]
    with setting():
        assert events == ["set", "restored", "set"]
