"""Where a model comes from, and where a result may be saved."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import torch

from encoder.analysis import results
from encoder.checkpoints import hub, loading, saved
from encoder.checkpoints.checkpoint import Checkpoint, Device, DType, Placement, placed
from encoder.checkpoints.folders import Access
from encoder.checkpoints.own_objects import own_module
from encoder.errors import one_of, quote, refuse, true_or_false
from encoder.facade.model import Model
from encoder.facade.own import opened
from encoder.facade.proof import converted_and_proved
from encoder.limits import LOCAL, Limits
from encoder.model.config import Config
from encoder.progress import OnProgress
from encoder.runs import trace_file
from encoder.runs.forward import computing
from encoder.storage import FilePath


@computing()  # weights made in inference mode could never take part in a gradient
def load(
    source: FilePath | BinaryIO | Any,
    device: Device = "auto",
    dtype: DType = None,
    *,
    tokenizer: FilePath | Any = None,
    processor: FilePath | Any = None,
    revision: str | None = None,
    subfolder: str = "",
    limits: Limits = LOCAL,
    on_progress: OnProgress | None = None,
    allow_paths: bool = True,
    allow_pickles: bool | None = None,
) -> Model:
    """A hub id, a folder, a saved zip, `"tutorial"`, or a model in memory, whose weights are copied.

    `tokenizer` is a hub id, a folder or a tokenizer in memory, in place of the model's own.
    An encoder that you wrote yourself is matched to our parts. Its `tokenizer` may also be a list of words, and
    without one its tokens are written as their ids.
    `processor` is the same for a picture model.
    `revision` is a hub model's branch, tag or commit, and `subfolder` the folder that holds the model.
    `on_progress(done, total)` follows a download, in bytes.
    For a name that a stranger typed, `allow_paths=False` never reads it as a place on this machine. It then also
    refuses weights in a `.bin` file, unless `allow_pickles` says otherwise.
    """
    allow_paths = true_or_false("allow_paths", allow_paths)
    pickles = allow_paths if allow_pickles is None else true_or_false("allow_pickles", allow_pickles)
    access = Access(Placement.of(device, dtype, limits), allow_paths, pickles, on_progress)
    if (module := own_module(source)) is not None and revision is None and not subfolder:
        if processor is not None:
            raise refuse("takes_text", model=type(module).__name__)
        return Model(opened(module, tokenizer, access))
    found = loading.load(source, tokenizer, access, revision, subfolder, processor)
    if isinstance(found, Checkpoint):
        return Model(found)
    checkpoint = converted_and_proved(found, access.place)
    if processor is not None and checkpoint.processor is None:
        raise refuse("takes_text", model=checkpoint.name)
    del found  # the library's model is let go before our weights are packed
    return Model(placed(checkpoint, access.place))


@torch.inference_mode(False)
def build(
    config: Config | None = None, seed: int = 0, device: Device = "auto", dtype: DType = None, *, limits: Limits = LOCAL
) -> Model:
    """The tutorial's encoder, untrained."""
    if not isinstance(config, Config | None):
        raise refuse("not_config", value=quote(config))
    return Model(loading.build_tutorial(config or Config(), seed, Placement.of(device, dtype, limits)))


def is_cached(hub_id: str) -> bool:
    """Whether `load` would find this model without the network."""
    return hub.cached_model(hub.Repository.of(hub_id)) is not None


def check_save(path: FilePath, kind: str, inputs: Iterable[FilePath] = ()) -> None:
    """Refuses, before long work, a place where its result could not be saved.

    `kind` is `"model"`, `"trace"`, `"table"`, `"results"` or `"report"`.
    `inputs` are the files that the work reads, which no save may replace.
    """
    destinations = {"model": saved.destination, "trace": trace_file.destination}
    destinations |= dict.fromkeys(["table", "results"], results.destination) | {"report": results.report_destination}
    destinations[one_of("kind", kind, destinations)](path).check(inputs)
