"""Upper limits of a Gaussian that is cut off below, and the Gaussian that a limit stands for."""

import math
from collections.abc import Callable

_ASYMPTOTIC = 30.0


def upper_limit(centre: float, width: float, credibility: float, floor: float = 0.0) -> float:
    start = (floor - centre) / width
    return floor + width * _root(lambda step: math.log1p(-credibility) - _ln_share_beyond(start, step))


def width_for(limit: float, centre: float, credibility: float) -> float:
    """The width at which a Gaussian cut at zero has this limit. The centre must lie below the limit."""
    return limit * _root(
        lambda width: _ln_share_beyond(-centre / limit / width, 1 / width) - math.log1p(-credibility)
    )


def centre_for(limit: float, width: float, credibility: float) -> float:
    """The centre at which a Gaussian cut at zero has this limit, for a credibility of at least a half."""
    step = limit / width
    return limit - width * _root(lambda gap: math.log1p(-credibility) - _ln_share_beyond(gap - step, step))


def _ln_share_beyond(start: float, step: float) -> float:
    """ln P(z > start + step | z > start) for a unit Gaussian, with no underflow or cancellation."""
    if start > 0:
        return _ln_scaled_tail(start + step) - _ln_scaled_tail(start) - step * (start + step / 2)
    return _ln_tail(start + step) - _ln_tail(start)


def _ln_tail(z: float) -> float:
    return math.log(math.erfc(z / math.sqrt(2)) / 2) if z < _ASYMPTOTIC else _ln_scaled_tail(z) - z * z / 2


def _ln_scaled_tail(z: float) -> float:
    """ln P(Z > z) + z²/2."""
    if z < _ASYMPTOTIC:
        return _ln_tail(z) + z * z / 2
    t = 1 / (z * z)
    return math.log1p(-t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) - math.log(z * math.sqrt(2 * math.pi))


def _root(rising: Callable[[float], float]) -> float:
    """The positive root of an increasing function, by bisection in the logarithm."""
    low, high = 1e-40, 1e40
    for _ in range(62):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return high
