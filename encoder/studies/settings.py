"""A study's own settings. Each field is a control on the page, a flag of the command and a keyword of the method."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import ConfigDict, Field

from encoder.frozen import Frozen, Index


@dataclass(frozen=True)
class Input:
    """Marks a setting that changes the numbers. A field that has no mark is one too, with these defaults."""

    label: str = ""  # its key in the catalogues, if that is not `<study>.<setting>`
    id: str = ""  # of its control, if that is not the setting's name
    among: Literal["", "models", "columns"] = ""  # what the page offers; blank is then none of them
    or_names: tuple[str, ...] = ()  # what the study takes in a model's place, as text
    or_length: bool = False  # the menu of columns offers the texts' length too
    has_control: bool = True
    has_flag: bool = True

    def names_a_model(self, value: Any) -> bool:
        return self.among == "models" and bool(value) and value.casefold() not in self.or_names


@dataclass(frozen=True)
class Look:
    """Marks a setting that only chooses what is shown of a result, and so outdates none."""

    lasts: bool = False  # it stays for the next result, and goes into a link


MaskSeed = Annotated[int, Input(has_control=False), Field(description="of the masks, for a fill-mask model's loss")]


class StudySettings(Frozen):
    """A field's `description` is the help of its flag."""

    model_config = ConfigDict(defer_build=True)  # `import encoder` need not pay for nine validators
    once_in_view: ClassVar[Mapping[str, str]] = {}  # the setting that each field of a version 1 link's view became

    @classmethod
    @cache
    def marks(cls) -> dict[str, Input | Look]:
        return {
            name: next((each for each in field.metadata if isinstance(each, Input | Look)), Input())
            for name, field in cls.model_fields.items()
        }

    @classmethod
    def inputs(cls) -> dict[str, Input]:
        return {name: mark for name, mark in cls.marks().items() if isinstance(mark, Input)}

    @classmethod
    def choices_of(cls, name: str) -> tuple[Any, ...]:
        """The values of a setting that is a `Literal`. Any other has none."""
        annotation = cls.model_fields[name].annotation
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @classmethod
    def kind_of(cls, name: str) -> type:
        """`bool`, `int`, `float` or `str`: what a setting holds when it is not None."""
        annotation = cls.model_fields[name].annotation
        kinds = {annotation, *get_args(annotation), *map(type, cls.choices_of(name))}
        return next((kind for kind in (bool, float, int) if kind in kinds), str)

    @classmethod
    def fresh_look(cls) -> dict[str, Any]:
        """The default of each setting that was chosen about one result, such as the page of its table."""
        passing = [name for name, mark in cls.marks().items() if mark == Look(lasts=False)]
        return {name: cls.model_fields[name].default for name in passing}

    def keywords(self) -> dict[str, Any]:
        """What the page's controls pass to the study's method."""
        return {name: getattr(self, name) for name, mark in self.inputs().items() if mark.has_control}


class Paged(StudySettings):
    """For a study whose result lists rows, a page at a time."""

    page: Annotated[Index, Look()] = 0
