"""Field types and the base class of the model file's schema."""

from typing import Annotated, Final

from pydantic import BaseModel, ConfigDict, Field

LARGEST: Final = 1e30
"""Upper bound on every number in a model and every valid input. Sums of products stay finite."""

Text = Annotated[str, Field(min_length=1, max_length=2_000)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Spread = Annotated[float, Field(ge=1 / LARGEST, le=LARGEST)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Samples = Annotated[float, Field(ge=1, le=1e6)]
SampleCount = Annotated[int, Field(ge=0, le=10**6)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)
