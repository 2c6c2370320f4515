"""The base of every checked, immutable record of settings: a study's, a link's and the page's."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from encoder.errors import InputError, quote, refuse

Index = Annotated[int, Field(ge=0, le=2**20)]
Name = Annotated[str, Field(max_length=300)]
Self = TypeVar("Self", bound="Frozen")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls: type[Self], data: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
                raise cause from None
            name = quote(".".join(map(str, first["loc"])))
            raise refuse("setting", name=name, value=quote(first["input"]), cause=first["msg"]) from None

    def by_path(self) -> dict[str, Any]:
        """Every setting, by the name that `change` takes."""
        values: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Frozen):
                values |= {f"{name}.{rest}": inner for rest, inner in value.by_path().items()}
            else:
                values[name] = value
        return values

    def change(self: Self, changes: dict[str, Any]) -> Self:
        """A checked copy. A name such as `request.text` reaches into a part."""
        if not changes:
            return self
        values = dict(self)
        for path, value in changes.items():
            name, _, rest = path.partition(".")
            part = values.get(name)
            if rest and isinstance(part, Frozen):
                values[name] = part.change({rest: value})
            else:
                values[path] = value
        return self.parse(values)
