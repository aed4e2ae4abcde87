import mpmath
import pytest


@pytest.fixture
def mp():
    """mpmath at 120 digits, for the tests' own arithmetic."""
    with mpmath.workdps(120):
        yield mpmath.mp


@pytest.fixture
def agree(mp):
    """Assert that two numbers or vectors agree, entry by entry, to a number of significant digits."""

    def check(got, expected, digits=50, atol=0):
        pairs = zip(got, expected, strict=True) if isinstance(got, list | tuple) else [(got, expected)]
        for a, b in pairs:
            assert a == b or (mp.isfinite(b) and abs(a - b) <= mp.mpf(10) ** -digits * abs(b) + atol), (a, b)

    return check
