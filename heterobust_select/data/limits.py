"""Limits on input, set above real use. Each is settable through an environment variable."""

import os
from dataclasses import dataclass

from .errors import InputError

#: A group of fused boxes keeps its members in the bits of one machine word.
MAX_TEAM_SIZE = 64


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "").strip()
        if not text:
            return self.default
        if not text.isdecimal() or int(text) == 0:
            raise InputError(f"{self.variable} is '{text}'. Set it to a positive whole number.")
        return int(text)

    def check(self, amount: int, place: str) -> None:
        """Refuse ``amount`` if it is past the limit. ``place`` names the input."""
        if amount > self.value:
            raise InputError(
                f"{place}: more than the limit of {self.value:,} {self.unit}. "
                f"If that is intended, raise {self.variable}."
            )


INPUT_BYTES = Limit("HETEROBUST_MAX_BYTES", 8 * 2**30, "bytes once decompressed")
JSON_DEPTH = Limit("HETEROBUST_MAX_JSON_DEPTH", 64, "levels of nesting")
BOXES_PER_IMAGE = Limit("HETEROBUST_MAX_BOXES_PER_IMAGE", 10_000, "boxes per image and model")
TILES = Limit("HETEROBUST_MAX_TILES", 4096, "tiles of one image")
MODELS = Limit("HETEROBUST_MAX_MODELS", 1024, "models")
OVERLAPS = Limit("HETEROBUST_MAX_OVERLAPS", 8_000_000, "overlapping pairs of boxes in one image and class")
