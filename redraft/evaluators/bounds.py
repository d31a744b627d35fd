"""Lower and upper limits on a count, for the `length` and `regex` rules."""

from typing import NamedTuple

from redraft.text import format_count


class Bounds(NamedTuple):
    low: int | None
    high: int | None

    def describe(self, noun: str) -> str:
        if self.high is None:
            return f"at least {format_count(self.low or 0, noun)}"
        if self.low == self.high:
            return f"exactly {format_count(self.high, noun)}"
        return (
            f"{self.low:,} to {format_count(self.high, noun)}"
            if self.low
            else f"at most {format_count(self.high, noun)}"
        )

    def score_count(self, count: int) -> float:
        """1 within the bounds, and lower with the distance from them."""
        if self.low is not None and count < self.low:
            return count / self.low
        if self.high is not None and count > self.high:
            return (self.high + 1) / (count + 1)
        return 1.0

    def check_order(self, suffix: str = "") -> None:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"min{suffix} is above max{suffix}, so nothing could pass. Swap them.")
