"""A record of an image that is the same in every encoding, and outlives its file."""

import math
from dataclasses import dataclass
from typing import Self

_MOST_GREY_LEVELS = 5
"""JPEG at quality 50 moves a block by up to 3; a second photograph of the eye, by 12 or more."""


@dataclass(frozen=True, kw_only=True)
class Likeness:
    layout: str
    """A digest of the attributes that bear on its measurement; empty if they are not known."""
    side: str
    size: str
    thumbnail: str
    """A few frames at 32 x 32 pixels, in hexadecimal."""

    def has_layout_of(self, other: Self) -> bool:
        is_known = self.layout and other.layout
        return self.layout == other.layout if is_known else self.side == other.side

    def has_pixels_of(self, other: Self) -> bool:
        """Apart from their range, which a lossy encoder may stretch."""
        if self.size != other.size:
            return False
        (mine, my_spread), (theirs, their_spread) = self._standardised(), other._standardised()
        limit = _MOST_GREY_LEVELS / max(my_spread, their_spread)
        return all(abs(a - b) <= limit for a, b in zip(mine, theirs, strict=True))

    def _standardised(self) -> tuple[list[float], float]:
        levels = bytes.fromhex(self.thumbnail)
        mean = sum(levels) / len(levels)
        spread = math.sqrt(sum((level - mean) ** 2 for level in levels) / len(levels)) or 1
        return [(level - mean) / spread for level in levels], spread
