"""Typed data from a PDF, an image or a text file: python typed_invoice.py FILE [MODEL]"""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

import redraft


class Invoice(BaseModel):
    number: int
    due: date
    amounts: list[Decimal]
    total: Decimal

    @model_validator(mode="after")
    def check_total(self) -> Self:
        if sum(self.amounts) != self.total:
            raise ValueError(f"the amounts add up to {sum(self.amounts)}, and `total` is {self.total}")
        return self


result = redraft.refine(
    "Extract the invoice from {scan}",
    inputs={"scan": Path(sys.argv[1])},
    output=Invoice,
    model=sys.argv[2] if sys.argv[2:] else "anthropic:claude-sonnet-5-6",
)
print(repr(result.output) if result.passed else result.error or result.rounds[-1].findings)
