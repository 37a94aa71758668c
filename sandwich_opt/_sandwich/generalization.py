"""Bounds on the chance that a new point falls outside a fitted sandwich."""

from math import lgamma, log

from scipy.special import betaincinv


def compression_bound(n: int, support: int, delta: float) -> float:
    """(ln C(n, s) + ln(n/δ))/(n − s), if s of the n points determine the model."""
    if support >= n:
        return 1.0
    subsets = lgamma(n + 1) - lgamma(support + 1) - lgamma(n - support + 1)
    return min(1.0, (subsets + log(n / delta)) / (n - support))


def held_out_bound(n: int, outside: int, delta: float) -> float:
    """The one-sided Clopper–Pearson bound, from ``outside`` of n held-out points."""
    return 1.0 if outside >= n else float(betaincinv(outside + 1, n - outside, 1 - delta))
