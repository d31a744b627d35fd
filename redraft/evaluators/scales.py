"""The scales on which a judge answers, and how each maps to a score from 0 to 1."""

import re
from dataclasses import dataclass
from typing import Literal

from redraft.records.chat import JsonObject
from redraft.spec.evaluator import DEFAULT_THRESHOLD

UNSURE = "UNSURE"


@dataclass(frozen=True)
class LabelScale:
    """Evenly spaced words, from worst to best."""

    labels: tuple[str, ...]
    default_threshold: float = 1.0

    @property
    def description(self) -> str:
        return " or ".join(f'"{label}"' for label in reversed(self.labels))

    @property
    def schema(self) -> JsonObject:
        return {"type": "string", "enum": list(reversed(self.labels))}

    def score(self, answer: object) -> float:
        if isinstance(answer, bool) and len(self.labels) == 2:
            return float(answer)
        return self.labels.index(self.parse_label(answer)) / (len(self.labels) - 1)

    def parse_label(self, answer: object) -> str:
        label = re.sub(r"[ -]", "_", answer.strip().upper()) if isinstance(answer, str) else ""
        if label not in self.labels:
            raise ValueError(f"should be {self.description}.")
        return label


@dataclass(frozen=True)
class NumericScale:
    """A number's score is its share of the maximum: 8 on the 1-10 scale is 0.8."""

    low: int
    high: int
    default_threshold: float = DEFAULT_THRESHOLD

    @property
    def description(self) -> str:
        return f"a number from {self.low} (worst) to {self.high} (best)"

    @property
    def schema(self) -> JsonObject:
        return {"type": "number"}

    def score(self, answer: object) -> float:
        match = re.fullmatch(rf"\s*(\d+(?:\.\d+)?)\s*(?:(?:/|out of)\s*{self.high}\s*)?", str(answer))
        if not match or not self.low <= float(match[1]) <= self.high:
            raise ValueError(f"should be {self.description}.")
        return float(match[1]) / self.high


@dataclass(frozen=True)
class UnsureScale:
    """Another scale, with the answer that the judge cannot tell."""

    scale: LabelScale | NumericScale

    @property
    def description(self) -> str:
        return f'{self.scale.description}, or "{UNSURE}" if you cannot tell from what you were given'

    @property
    def schema(self) -> JsonObject:
        return {"anyOf": [self.scale.schema, {"type": "string", "enum": [UNSURE]}]}

    def score(self, answer: object) -> float:
        return 0 if str(answer).strip().upper() == UNSURE else self.scale.score(answer)


Scale = LabelScale | NumericScale | UnsureScale
ScaleName = Literal["checklist", "pass_fail", "three_level", "rating", "1-10", "0-100", "0-1"]
Rating = Literal["POOR", "FAIR", "GOOD", "EXCELLENT"]

SCALES: dict[ScaleName, LabelScale | NumericScale] = {
    "checklist": LabelScale(("NO", "YES")),
    "pass_fail": LabelScale(("FAIL", "PASS")),
    "three_level": LabelScale(("FAIL", "NEEDS_IMPROVEMENT", "PASS")),
    "rating": LabelScale(("POOR", "FAIR", "GOOD", "EXCELLENT")),
    "1-10": NumericScale(1, 10),
    "0-100": NumericScale(0, 100),
    "0-1": NumericScale(0, 1),
}
