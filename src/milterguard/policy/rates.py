"""Measured rates with their uncertainty."""

import math

_Z_95 = 1.959964


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    centre = (hits + _Z_95**2 / 2) / (total + _Z_95**2)
    radius = _Z_95 * math.sqrt(hits * (total - hits) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def describe_rate(hits: int, total: int) -> str:
    if not total:
        return "-"
    low, high = wilson_interval(hits, total)
    return f"{hits / total:.2%} ({hits:,} of {total:,}; {100 * low:.2f}-{100 * high:.2f}%)"
