"""A long analysis is declared once, on the method of `Model` that takes it a step at a time.

The method that runs it to its end, the page's job and exports, the copied script, a lesson's `Run:` and the seconds
asked of ZeroGPU all follow from that declaration.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar, cast

from encoder.errors import refuse
from encoder.progress import Steps, finish
from encoder.runs.options import Options
from encoder.tasks.readouts import Readout

Method = TypeVar("Method", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Found = TypeVar("Found")
Value = TypeVar("Value")
BACKWARD = 3  # a pass with its gradient costs about this many without
TABLE_KEYWORDS = ("labels", "sheet", "encoding", "batch_tokens")


@dataclass(frozen=True)
class Size:
    """Of a study's input."""

    tokens: int  # in the text, or in one row of the table
    layers: int
    heads: int
    runs_per_row: int = 1  # that scoring a row takes

    def variants(self, per_layer: int) -> float:
        """Passes, for so many variants in each layer. A variant starts at its own layer, so it runs half of them."""
        return per_layer * (self.layers + 1) / 2


@dataclass(frozen=True, kw_only=True)
class TableShape:
    """What a file could be read as, once its columns have been chosen."""

    may_have_label: bool = False
    may_have_pair: bool = False
    is_contrasts: bool = False  # with the columns `clean` and `corrupt`
    is_collection: bool = False  # queries, a corpus and judgments
    of_pictures: bool = False


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    method: str  # of `Model`; it returns the steps, whose result is a `Result`
    reads_table: bool = False  # as its first argument, unless `inputs` has a place for "table"
    about: Literal["data", "parts", "example"] = "parts"  # the kind of question, by which the page groups it
    inputs: tuple[str, ...] = ()  # its other positional arguments, by the names that `ui/study_inputs.py` knows
    settings: tuple[str, ...] = ()  # the keywords that the page fills in, likewise
    fixed: Mapping[str, Any] = field(default_factory=dict)  # keywords that the page passes unless a setting differs
    needs_text: bool = False  # it is about words, and a picture model is refused
    applies: Callable[[Readout], bool] = lambda readout: True
    fits: Callable[[Readout, TableShape], bool] = lambda readout, table: not table.is_collection
    passes: Callable[[Size], float] | None = None  # its cost, over the text or each row; None if a GPU is no help

    @property
    def arguments(self) -> tuple[str, ...]:
        return ("table", *self.inputs) if self.reads_table and "table" not in self.inputs else self.inputs

    def cost(self, **size: int) -> float:
        return self.passes(Size(**size)) if self.passes else 0


STUDIES: dict[str, Study] = {}


def study(name: str, **declaration: Any) -> Callable[[Method], Method]:
    def declare(steps: Method) -> Method:
        STUDIES[name] = Study(name=name, method=steps.__name__, **declaration)
        if STUDIES[name].needs_text:
            steps = for_texts_only(STUDIES[name], steps)
        return listing(steps, TABLE_KEYWORDS if STUDIES[name].reads_table else ())

    return declare


def for_texts_only(declared: Study, steps: Method) -> Method:
    STUDIES[declared.name] = replace(declared, applies=lambda each: not each.reads_pictures and declared.applies(each))

    @wraps(steps)
    def checked(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if model.readout.reads_pictures:
            raise refuse("needs_text_model", model=model.name)
        return steps(model, *arguments, **keywords)

    return cast(Method, checked)


def to_the_end(
    steps: Callable[Parameters, Steps[Found]], answer: Callable[[Found], Value], **defaults: Any
) -> Callable[Parameters, Value]:
    """The method that takes every step, and gives the `answer` in the last result."""

    @wraps(steps)
    def method(*arguments: Any, on_progress: Any = None, **keywords: Any) -> Value:
        return answer(finish(steps(*arguments, **defaults | keywords), on_progress))

    method.__name__ = steps.__name__.removesuffix("_steps")
    method.__signature__ = inspect.signature(steps).replace(return_annotation=inspect.Signature.empty)  # type: ignore[attr-defined]
    return listing(method, ["on_progress"])


def itself(result: Found) -> Found:
    return result


def listing(method: Method, keywords: Iterable[str] = ()) -> Method:
    """Makes `help` and a notebook's hints show these keywords and the run's options, which `**options` hides."""
    signature = inspect.signature(method)
    parameters = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
    defaults = dict.fromkeys(keywords) | {option.name: option.default for option in fields(Options)}
    for name, default in defaults.items():
        parameters.setdefault(name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
    method.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return method
