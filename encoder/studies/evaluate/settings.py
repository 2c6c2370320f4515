"""What an evaluation is asked, and how its table of examples stands."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from encoder.frozen import Index, Name
from encoder.studies.settings import Input, Look, MaskSeed, Paged


class Settings(Paged):
    by: Annotated[Name, Input("slices.by", "slice-by", among="columns", or_length=True)] = Field(
        "", description="score each slice of a column, or of 'length'"
    )
    against: Annotated[Name, Input(among="models")] = Field("", description="a second model to compare with")
    seed: MaskSeed = 0
    search: Annotated[Name, Look()] = ""
    show: Annotated[Literal["all", "wrong", "fixed", "broken"], Look()] = "all"
    true: Annotated[Index | None, Look()] = None  # with `predicted`, the chosen cell of the confusion matrix
    predicted: Annotated[Index | None, Look()] = None
    sort: Annotated[Literal["error", "row", "text", "label", "predicted", "confidence", "loss"], Look()] = "error"
    reverse: Annotated[bool, Look()] = False
    slice: Annotated[Name | None, Look()] = None
    once_in_view: ClassVar = {"slice_by": "by", "against": "against"}
