"""What every stored record has in common."""

import copy
from typing import Any, cast

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable. Unknown fields are ignored, so that an older client can read what a newer worker wrote."""

    model_config = ConfigDict(
        extra="ignore", frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


def replace[T](value: T, /, **changes: object) -> T:
    """`copy.replace`, whose own type hints do not accept a pydantic model."""
    return cast(T, copy.replace(cast(Any, value), **changes))
