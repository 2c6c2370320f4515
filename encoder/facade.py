"""`load`, `build` and `Model`: the front door of the Python API."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.attribution.flow import LAYER_MAPS, NEEDS, flow_steps, read_out
from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS, STEPS, gradient_steps
from encoder.analysis.datasets.survey import CorpusReport, survey_steps
from encoder.analysis.experiments import Patching, patch_steps, sweep_steps
from encoder.analysis.target import find_target, reading_position, require_target
from encoder.checkpoints import loading, saved
from encoder.checkpoints.checkpoint import Checkpoint, Device, DType, choose_device, choose_dtype
from encoder.errors import one_of, quote, refuse
from encoder.limits import LOCAL, Limits
from encoder.model.config import Config
from encoder.model.hooks import Hook
from encoder.model.network import Network
from encoder.progress import OnProgress, finish
from encoder.runs.interventions import Intervention
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan
from encoder.runs.trace import Trace
from encoder.runs.tracing import run, run_batch

METHODS = ("integrated_gradients", *LAYER_MAPS)


class Model:
    """An encoder with its tokenizer. It keeps nothing between calls, so threads may share it.

    Where a method takes `**options`, they are the keywords of `run`, from `pair` to `dropout_seed`.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @property
    def name(self) -> str:
        return self._checkpoint.name

    @property
    def config(self) -> Config:
        return self._checkpoint.config

    @property
    def network(self) -> Network:
        return self._checkpoint.network

    @property
    def device(self) -> torch.device:
        return self._checkpoint.device

    @property
    def task(self) -> str | None:
        """`"fill-mask"`, `"classifier"`, `"tagger"`, or None with no head."""
        return self._checkpoint.task.kind if self._checkpoint.task else None

    @property
    def labels(self) -> list[str]:
        return list(self._checkpoint.task.labels) if self._checkpoint.task else []

    @property
    def unused_head(self) -> str | None:
        """The name of a head that the checkpoint has and we do not offer."""
        return self._checkpoint.unused_head

    @property
    def hook_names(self) -> list[str]:
        return list(self._checkpoint.stages)

    def __repr__(self) -> str:
        shape = f"{self.config.layers} layers, {self.config.heads} heads, width {self.config.d_model}"
        return f"Model({self.name}: {shape}, {self.task or 'no head'}, on {self.device})"

    def run(
        self,
        text: str,
        pair: str | None = None,
        mask: str | Tensor = "full",
        layers: int | None = None,
        knock_out: Iterable[tuple[int, int]] = (),
        *,
        interventions: Iterable[Intervention] = (),
        pad_to: int | None = None,
        mask_padding: bool = True,
        dropout_seed: int | None = None,
        capture: str | Iterable[str] = (),
        hooks: Mapping[str, Hook] | None = None,
    ) -> Trace:
        """One pass. `capture` keeps further named values now; `hooks` read or replace them as they are made."""
        plan = self._plan(
            text,
            pair=pair,
            mask="full" if mask is None else mask,
            layers=layers,
            knock_out=knock_out,
            interventions=interventions,
            pad_to=pad_to,
            mask_padding=mask_padding,
            dropout_seed=dropout_seed,
        )
        return run(plan, capture, hooks)

    def run_batch(
        self, texts: Iterable[str | tuple[str, str]], *, capture: str | Iterable[str] = (), **options: Any
    ) -> list[Trace]:
        """A trace for each text or pair of texts, in order, each as `run` would give it."""
        if isinstance(texts, str):
            raise refuse("not_list", value=quote(texts))
        settings = Settings.of("", **options)
        pairs = (item if isinstance(item, tuple | list) and len(item) == 2 else (item, settings.pair) for item in texts)
        plans = [make_plan(self._checkpoint, replace(settings, text=text, pair=pair)) for text, pair in pairs]
        return run_batch(plans, capture)

    def embed(self, text: str, **options: Any) -> Tensor:
        """[d]: the checkpoint's own pooling of the output, or its mean where the checkpoint names none."""
        trace = self.run(text, **options)
        return trace.plan.pooled(trace.output)

    def similarity(self, first: str, second: str, **options: Any) -> float:
        """The cosine between two sentences, each encoded alone."""
        one, other = (self.embed(text, **options).float() for text in (first, second))
        return float(torch.cosine_similarity(one, other, dim=0))

    def attribute(
        self,
        text: str,
        target: str | None = None,
        method: str = "integrated_gradients",
        *,
        position: int | None = None,
        steps: int = STEPS,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Tensor:
        """[token]: each token's part in the prediction. Only integrated gradients depends on which target it is."""
        one_of("method", method, METHODS)
        trace = self.run(text, capture=NEEDS.get(method, ()), **options)
        if method == "integrated_gradients":
            found = require_target(trace, target, position)
            return finish(gradient_steps(trace, found, steps, LARGE_BATCH_TOKENS), on_progress).scores
        find_target(trace, target, position)  # a mistyped target is refused whatever the method
        return read_out(trace, finish(flow_steps(trace, method), on_progress), reading_position(trace, position))

    def sweep(
        self,
        text: str,
        target: str | None = None,
        *,
        position: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Tensor:
        """[layer, head]: the target's probability with that head knocked out, minus its probability with it.

        Where there is no prediction: how far the output moves, as a share of its length.
        """
        trace = self.run(text, **options)
        return finish(sweep_steps(trace, find_target(trace, target, position)), on_progress)

    def patch(
        self,
        source: str,
        destination: str,
        answers: tuple[str, str] | None = None,
        *,
        position: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Patching:
        """Copies values from the source's run into the destination's, one token or head at a time."""
        traces = self.run(source, capture="layers.*.attention.mixed", **options), self.run(destination, **options)
        return finish(patch_steps(*traces, answers, position), on_progress)

    def corpus(
        self,
        path: str | os.PathLike[str],
        column: str | None = None,
        *,
        mask: str = "full",
        layers: int | None = None,
        knock_out: Iterable[tuple[int, int]] = (),
        on_progress: OnProgress | None = None,
    ) -> CorpusReport:
        settings = Settings.of("", knock_out, mask=mask, layers=layers)
        return finish(survey_steps(self._checkpoint, Path(path), column, settings), on_progress)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A built or trained model, as a folder, or as one file if the name ends in `.zip`."""
        saved.save(self._checkpoint, Path(path))

    def _plan(self, text: str, **options: Any) -> Plan:
        return make_plan(self._checkpoint, Settings.of(text, **options))


@torch.inference_mode(False)  # weights made in inference mode could never take part in a gradient
def load(
    source: str | os.PathLike[str],
    device: Device = "auto",
    dtype: DType = None,
    *,
    limits: Limits = LOCAL,
    on_progress: OnProgress | None = None,
) -> Model:
    """A hub id, a folder, a saved zip, or `"tutorial"`. `on_progress(done, total)` follows a download, in bytes."""
    if source == loading.TUTORIAL:
        return build(Config(), device=device, dtype=dtype, limits=limits)
    where = choose_device(device), choose_dtype(dtype), limits
    if is_path(source):
        return Model(loading.open_path(Path(os.path.expanduser(source)), *where))
    return Model(loading.open_hub(str(source).strip(), *where, on_progress))


def is_path(source: str | os.PathLike[str]) -> bool:
    return not isinstance(source, str) or os.path.exists(source) or source.startswith((".", "/", "~"))


@torch.inference_mode(False)
def build(
    config: Config | None = None, seed: int = 0, device: Device = "auto", dtype: DType = None, *, limits: Limits = LOCAL
) -> Model:
    """The tutorial's encoder, untrained."""
    return Model(loading.build_tutorial(config or Config(), seed, choose_device(device), choose_dtype(dtype), limits))
