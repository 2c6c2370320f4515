"""A model, and all that can be asked of it about one text."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from importlib import import_module
from numbers import Integral
from typing import Any, BinaryIO, TypeVar

import torch
from torch import Tensor

from encoder.analysis.attribution.faithfulness import (
    Faithfulness,
    checked_methods,
    faithfulness_steps,
    mean_faithfulness,
    needs_logit,
)
from encoder.analysis.attribution.flow import NEEDS
from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS, STEPS
from encoder.analysis.attribution.methods import attribution_steps, check_settings
from encoder.analysis.attribution.relevance import relevance
from encoder.analysis.experiments.patching import HEAD_OUTPUTS, Patching, patch_steps
from encoder.analysis.experiments.sweep import sweep_steps
from encoder.analysis.retrieval.matching import matching_steps
from encoder.analysis.retrieval.ranking import Ranking, cosine_by_depth, score_by_depth
from encoder.checkpoints import saved
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.errors import quote, refuse
from encoder.facade.datasets import OnDatasets
from encoder.limits import Limits
from encoder.model.config import Config
from encoder.model.frozen import thaw
from encoder.model.hooks import NamedValue
from encoder.model.network import Network
from encoder.progress import OnProgress, finish, one_step
from encoder.runs.edits import Hooks
from encoder.runs.forward import computing
from encoder.runs.options import Options, Settings, TextOrIds
from encoder.runs.plan import Plan, make_plan
from encoder.runs.trace import Trace
from encoder.runs.tracing import Patterns, as_list, in_parts, run_plans
from encoder.storage import FilePath
from encoder.tasks.metrics import AnyMetric, check_not_both, measure, prepare
from encoder.tasks.readouts import readout_for

Method = TypeVar("Method", bound=Callable[..., Any])


def listing_options(method: Method) -> Method:
    """Makes `help` and a notebook's hints show each of the run's options, in place of `**options`."""
    signature = inspect.signature(method)
    parameters = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
    for option in fields(Options):
        keyword = inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        parameters.setdefault(option.name, keyword.replace(annotation=option.type))
    method.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return method


class Model(OnDatasets):
    """An encoder with its tokenizer. It keeps nothing between calls, so threads may share it.

    Where a method takes `**options`, they are the keywords of `run`, `hooks` among them.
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
        """From now on the model reads these very weights, so any edit takes effect. Runs on a CPU are slower for it."""
        self._checkpoint.watch.start(self._checkpoint.network)
        thaw(self._checkpoint.network)
        return self._checkpoint.network

    @property
    def device(self) -> torch.device:
        return self._checkpoint.device

    @property
    def dtype(self) -> torch.dtype:
        return self._checkpoint.dtype

    @property
    def limits(self) -> Limits:
        return self._checkpoint.limits

    @property
    def cut_tokens(self) -> int:
        """The length to which `truncate=True` cuts a text."""
        return self._checkpoint.cut_tokens

    @property
    def nbytes(self) -> int:
        return self._checkpoint.nbytes

    @property
    def task(self) -> str | None:
        """`"fill-mask"`, `"classifier"`, `"tagger"`, `"question-answering"`, or None with no head."""
        return readout_for(self._checkpoint).task

    @property
    def labels(self) -> list[str]:
        return list(readout_for(self._checkpoint).labels)

    @property
    def gives_score(self) -> bool:
        """Whether the answer is the head's raw output, as a reranker's or a regression head's is."""
        return readout_for(self._checkpoint).is_score

    @property
    def pooling(self) -> str | None:
        """Such as `"first"`, `"mean"` or `"max"`, where the checkpoint says how its tokens become one vector."""
        return self._checkpoint.pooling

    @property
    def prompts(self) -> dict[str, str]:
        """The prefixes that a sentence-transformers model puts before a text, by the names that `prompt=` takes."""
        return dict(self._checkpoint.sentences.prompts)

    @property
    def similarity_function(self) -> str:
        """`"cosine"`, `"dot"`, `"euclidean"` or `"manhattan"`: how it compares two embeddings."""
        return self._checkpoint.sentences.similarity

    @property
    def has_mask_token(self) -> bool:
        return self._checkpoint.tokenizer.mask_token is not None

    @property
    def unused_head(self) -> str | None:
        """The name of a head that the checkpoint has and we do not offer."""
        return self._checkpoint.unused_head

    @property
    def training_notes(self) -> dict[str, Any]:
        """How it was trained, if that was done by `train`."""
        return dict(self._checkpoint.training)

    @property
    def hook_names(self) -> list[str]:
        return list(self._checkpoint.named_values)

    @property
    def named_values(self) -> dict[str, NamedValue]:
        """What each name's part declares about it, in the order computed."""
        return dict(self._checkpoint.named_values)

    def __repr__(self) -> str:
        shape = f"{self.config.layers} layers, {self.config.heads} heads, width {self.config.d_model}"
        return f"Model({self.name}: {shape}, {self.task or 'no head'}, on {self.device})"

    @listing_options
    def plan(self, text: TextOrIds, *, hooks: Hooks | None = None, **options: Any) -> Plan:
        """The text tokenised and its options checked, ready for `run_plans`. Nothing is computed."""
        return make_plan(self._checkpoint, Settings.of(text, **options), hooks)

    @listing_options
    def run(
        self,
        text: TextOrIds,
        pair: str | None = Options.pair,
        mask: str | Tensor = Options.mask,
        layers: int | None = Options.layers,
        knock_out: Iterable[tuple[int, int]] = (),
        *,
        capture: Patterns = (),
        hooks: Hooks | None = None,
        **options: Any,
    ) -> Trace:
        """One pass. `capture` keeps further named values now; `hooks` read or replace them as they are made."""
        plan = self.plan(text, pair=pair, mask=mask, layers=layers, knock_out=knock_out, hooks=hooks, **options)
        return run_plans([plan], capture)[0]

    def run_batch(
        self,
        texts: Iterable[Any],
        *,
        capture: Patterns = (),
        hooks: Hooks | None = None,
        **options: Any,
    ) -> list[Trace]:
        """A trace for each text, pair of texts or list of ids, in order, each as `run` would give it."""
        return run_plans(self._plans(texts, hooks, **options), capture)

    def embed(self, text: str, **options: Any) -> Tensor:
        """The checkpoint's own sentence embedding, or the mean of its output where it has none."""
        trace = self.run(text, **options)
        with computing():
            return trace.batch_output.embedding()[0]

    def similarity(self, first: str, second: str, *, second_prompt: str | None = None, **options: Any) -> float:
        """Of two sentences, each encoded alone: their cosine, unless the model names another measure."""
        one, other = self._run_both(first, second, second_prompt, **options)
        with computing():
            return float(one.batch_output.similarity(other.batch_output.embedding()))

    def explain_similarity(
        self,
        first: str,
        second: str,
        *,
        second_prompt: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Tensor:
        """[token of first, token of second]: each pair's part in `similarity`, to which they add up."""
        one, other = self._run_both(first, second, second_prompt, **options)
        return finish(matching_steps(one, other, batch_tokens=LARGE_BATCH_TOKENS), on_progress).scores

    def rank(
        self,
        query: str,
        passages: Iterable[str],
        *,
        metric: AnyMetric | None = None,
        passage_prompt: str | None = None,
        **options: Any,
    ) -> Ranking:
        """By the similarity of their embeddings. A reranker, or any metric, reads each passage with the query.

        Where each is embedded alone, they take the model's `query` and `document` prompts, unless others are given.
        """
        if not is_list_of_texts(passages) or not (texts := list(passages)):
            raise refuse("not_list", value=quote(passages))
        if options.get("pair") is not None:
            raise refuse("rank_with_pair")
        if metric is not None or self.task in ("classifier", "question-answering"):
            plans = self._plans([(query, text) for text in texts], **options)
            return Ranking(texts, torch.stack([score_by_depth(each, metric) for each in in_parts(plans)], 1), None)
        prompt = options.pop("prompt", None)
        for_query, for_passage = (name if name in self.prompts else "" for name in ("query", "document"))
        plans = self._plans(texts, prompt=for_passage if passage_prompt is None else passage_prompt, **options)
        asked = self.run(query, prompt=for_query if prompt is None else prompt, **options)
        asked.plan.readout.check_lengths([plan.text for plan in plans])  # before the work, and not half way through
        by_depth = torch.stack([cosine_by_depth(asked, each) for each in in_parts(plans)], 1)
        return Ranking(texts, by_depth, self.similarity_function)

    def score(self, text: str, metric: AnyMetric, **options: Any) -> float:
        """The metric's number for one run."""
        trace = self.run(text, **options)
        with computing():
            return float(measure(prepare(metric, trace), trace.batch_output))

    def attribute(
        self,
        text: str,
        target: str | None = None,
        method: str = "integrated_gradients",
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        steps: int = STEPS,
        baseline: str | None = None,
        by: str = "token",
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Tensor:
        """[token]: each token's part in the metric, which is the target's logit unless another is given.

        `rollout`, `norm` and `alti` depend only on where the number is read, and the others on the number itself.
        """
        check_settings(method, steps, baseline, by)
        check_not_both(metric, target=target, position=position)
        question: dict[str, Any] = {"target": target, "position": position, "metric": metric}
        if method == "lrp":  # its own pass is the only one that it needs
            options.pop("capture", None)
            return finish(one_step(relevance(self.plan(text, **options), **question).scores), on_progress)
        trace = self._run_keeping(NEEDS.get(method, ()), text, **options)
        settings: dict[str, Any] = {"steps": steps, "baseline": baseline, "by": by, "batch_tokens": LARGE_BATCH_TOKENS}
        return finish(attribution_steps(trace, method, **question, **settings), on_progress)

    def faithfulness(
        self,
        texts: str | Iterable[Any],
        target: str | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        methods: Iterable[str] | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Faithfulness:
        """How the answer falls as tokens are masked in each method's order: for one text, or the mean over a list."""
        if not (plans := self._plans([texts] if isinstance(texts, str) else texts, **options)):
            raise refuse("not_list", value=quote(texts))
        question: dict[str, Any] = {"target": target, "position": position, "metric": metric}
        question["methods"] = None if methods is None else checked_methods(methods)
        if len(plans) > 1 and metric is None and target is not None:  # a mean needs one measure for all
            question["by_logit"] = any(needs_logit(trace, target, position) for trace in in_parts(plans))
        results = []
        for trace in in_parts(plans):
            steps = faithfulness_steps(trace, **question, batch_tokens=LARGE_BATCH_TOKENS)
            if len(plans) == 1:
                return finish(steps, on_progress)
            results.append(finish(steps))
            if on_progress:
                on_progress(len(results), len(plans))
        return mean_faithfulness(results, metric, target)

    def sweep(
        self,
        text: str,
        target: str | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Tensor:
        """[layer, head]: the metric with that head knocked out, minus the metric with it.

        Without a metric it is the target's probability or, where there is no prediction, how far the output moves.
        """
        steps = sweep_steps(self.run(text, **options), target, position=position, metric=metric)
        return finish(steps, on_progress).scores

    def patch(
        self,
        source: str,
        destination: str,
        answers: tuple[str, str] | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Patching:
        """Copies values from the source's run into the destination's, one token or head at a time."""
        source_trace = self._run_keeping([HEAD_OUTPUTS], source, **options)
        steps = patch_steps(source_trace, self.run(destination, **options), answers, position=position, metric=metric)
        return finish(steps, on_progress)

    def explore(self, text: str | None = None, **keywords: Any) -> Any:
        """The whole page on this model, inline in a notebook. It returns a handle with `url` and `close()`."""
        return import_module("encoder.ui.notebook").explore(self, text, **keywords)  # Gradio loads only now

    def save(self, path: FilePath | BinaryIO) -> None:
        """A built or trained model: as a folder, or as a zip if the name ends in `.zip` or it is an open file."""
        if isinstance(path, str | os.PathLike):
            saved.save(self._checkpoint, path)
        elif hasattr(path, "write"):
            path.write(saved.zipped(self._checkpoint))
        else:
            raise refuse("not_place", value=quote(path))

    def _plans(self, texts: Iterable[Any], hooks: Hooks | None = None, **options: Any) -> list[Plan]:
        if not is_list_of_texts(texts):
            raise refuse("not_list", value=quote(texts))
        shared = vars(Settings.of("", **options))
        plans = []
        for item in texts:
            is_pair = isinstance(item, tuple | list) and len(item) == 2 and not isinstance(item[0], Integral)
            own = {"text": item[0], "pair": item[1]} if is_pair else {"text": item}
            plans.append(self.plan(hooks=hooks, **shared | own))
        return plans

    def _run_both(self, first: str, second: str, second_prompt: str | None, **options: Any) -> tuple[Trace, Trace]:
        own_prompt: dict[str, Any] = {} if second_prompt is None else {"prompt": second_prompt}
        return self.run(first, **options), self.run(second, **options | own_prompt)

    def _run_keeping(self, names: Iterable[str], text: str, capture: Patterns = (), **options: Any) -> Trace:
        return self.run(text, capture=[*names, *as_list(capture)], **options)


def is_list_of_texts(value: object) -> bool:
    """A loop over a text would give its letters, and one over a table or a dictionary the names of its columns."""
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and not is_table
