"""The 90% interval of a photograph's CDR, on a camera that has not been calibrated."""

_CLINICIANS_LOWER = 0.35
"""Clinicians may grade a cup smaller than we draw it, by this share of what we call rim."""
_HIGHEST_SET = 1.4
"""Upwards it reaches further than `doubt`, for the experts who draw the largest cups."""


def reach(cdr: float, doubt: float) -> tuple[float, float]:
    """How far it goes below and above."""
    return max(doubt, doubt / 2 + _CLINICIANS_LOWER * (1 - cdr)), _HIGHEST_SET * doubt
