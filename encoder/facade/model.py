"""A model, and all that can be asked of it about one text."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import import_module
from itertools import starmap
from numbers import Integral
from typing import Any, BinaryIO, cast

import torch
from torch import Tensor

from encoder.analysis.attribution.faithfulness import (
    Faithfulness,
    checked_methods,
    mean_faithfulness_steps,
)
from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS, STEPS
from encoder.analysis.attribution.methods import Explanation, explanation_steps
from encoder.analysis.attribution.value_gradients import value_gradients
from encoder.analysis.experiments.patching import HEAD_OUTPUTS, Patching, patch_steps
from encoder.analysis.experiments.sweep import Sweep, sweep_steps
from encoder.analysis.retrieval.matching import Matching, matching_steps
from encoder.analysis.retrieval.ranking import PassageEmbeddings, Ranking, embeddings_by_depth, score_by_depth
from encoder.catalogue import say
from encoder.checkpoints import saved
from encoder.checkpoints.checkpoint import Checkpoint, Proof
from encoder.errors import InputError, quote, refuse
from encoder.facade.activations import OnActivations
from encoder.facade.datasets import OnDatasets
from encoder.limits import MAX_SEED, Limits
from encoder.model.config import Config
from encoder.model.fast.frozen import thaw
from encoder.model.hooks import NamedValue
from encoder.model.modes import in_usual_modes, methods_in_usual_modes
from encoder.model.network import Network
from encoder.progress import Steps
from encoder.runs.edits import Hooks
from encoder.runs.forward import computing
from encoder.runs.options import Options, Settings, TextOrIds
from encoder.runs.plan import Plan, make_plan
from encoder.runs.readers import Reader, reader_for
from encoder.runs.trace import Trace
from encoder.runs.tracing import (
    Patterns,
    as_list,
    embeddings_of,
    in_parts,
    outcome_of,
    run_plans,
    trace_steps,
    with_listeners,
)
from encoder.storage import FilePath
from encoder.studies.declaration import BACKWARD, Size, itself, listing, study, to_the_end
from encoder.tasks.metrics import AnyMetric, measure, prepare
from encoder.tasks.readouts import Readout, readout_for

QUESTION = ("target", "position", "metric")


def scores_of(result: Sweep | Explanation | Matching) -> Tensor:
    return result.scores


def occlusion_passes(size: Size) -> float:
    return size.tokens


def gradient_passes(size: Size) -> float:
    return BACKWARD * STEPS


@methods_in_usual_modes
class Model(OnDatasets, OnActivations):
    """An encoder with its tokenizer. Threads may share it.

    Where a method takes `**options`, they are the keywords of `run`, `hooks` among them.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._passages = PassageEmbeddings()
        self._has_logged_guess = False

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
    def weights_stamp(self) -> int:
        """0 while the weights, with any text tower's, are as they were loaded. Each edit gives another number."""
        parts = filter(None, (self._checkpoint, self._checkpoint.text_tower))
        edits = [tuple(each.watch.edits(each.network).items()) for each in parts]
        return hash(tuple(edits)) % MAX_SEED + 1 if any(edits) else 0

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
    def dimensions(self) -> int | None:
        """The width of its embedding, which `dimensions=` can cut; None if it answers with labels or a score."""
        return self.readout.embedding_width if self.readout.gives_embedding else None

    @property
    def nbytes(self) -> int:
        return self._checkpoint.nbytes

    @property
    def readout(self) -> Readout:
        """What its head reads and answers."""
        return readout_for(self._checkpoint)

    @property
    def reader(self) -> Reader:
        """What makes its input from a text or a picture."""
        return reader_for(self._checkpoint)

    @cached_property
    def text_tower(self) -> "Model":
        """The text model with which SigLIP or CLIP embeds a prompt."""
        if self._checkpoint.text_tower is None:
            raise refuse("no_text_tower", model=self.name)
        return Model(self._checkpoint.text_tower)

    @property
    def takes_prompts(self) -> bool:
        return self._checkpoint.text_tower is not None

    @property
    def task(self) -> str | None:
        """`"fill-mask"`, `"classifier"`, `"tagger"`, `"question-answering"`, `"zero-shot"`, or None with no head."""
        return self.readout.task

    @property
    def labels(self) -> list[str]:
        return list(self.readout.labels)

    @property
    def gives_score(self) -> bool:
        """Whether the answer is the head's raw output, as a reranker's or a regression head's is."""
        return self.readout.is_score

    @property
    def pooling(self) -> str | None:
        """Such as `"first"`, `"mean"` or `"max"`, where the checkpoint says how its tokens become one vector."""
        return self._checkpoint.pooling

    @property
    def prompts(self) -> dict[str, str]:
        """The prefixes that a sentence-transformers model puts before a text, by the names that `prompt=` takes."""
        return dict(self._checkpoint.sentences.prompts)

    @property
    def ranking_prompts(self) -> tuple[str, str]:
        """Those that `rank` gives a query and a passage."""
        return self._checkpoint.sentences.ranking_prompts

    @property
    def similarity_function(self) -> str:
        """`"cosine"`, `"dot"`, `"euclidean"` or `"manhattan"`: how it compares two embeddings."""
        return self._checkpoint.sentences.similarity

    @property
    def has_mask_token(self) -> bool:
        return self.reader.usual_baseline() == "mask"

    @property
    def unused_head(self) -> str | None:
        """The name of a head that the checkpoint has and we do not offer."""
        return self._checkpoint.unused_head

    @property
    def proof(self) -> Proof | None:
        """How close it came to its own library's model when it was loaded, or None for the tutorial's encoder."""
        return self._checkpoint.proof

    @property
    def training_notes(self) -> dict[str, Any]:
        """How it was trained, if that was done by `train`."""
        return dict(self._checkpoint.training)

    @property
    @in_usual_modes
    def hook_names(self) -> list[str]:
        return list(self._checkpoint.named_values)

    @property
    @in_usual_modes
    def named_values(self) -> dict[str, NamedValue]:
        """What each name's part declares about it, in the order computed."""
        return dict(self._checkpoint.named_values)

    def __repr__(self) -> str:
        shape = f"{self.config.layers} layers, {self.config.heads} heads, width {self.config.d_model}"
        proved = f", within {self.proof.bound} of {self.proof.library}" if self.proof else ""
        return f"Model({self.name}: {shape}, {self.task or 'no head'}, on {self.device}{proved})"

    @listing
    def plan(self, text: TextOrIds, *, hooks: Hooks | None = None, **options: Any) -> Plan:
        """The text tokenised and its options checked, ready for `run_plans`. Nothing is computed."""
        reader = self.reader
        options["pair"] = reader.accepted(options.get("pair"))
        return make_plan(self._checkpoint, Settings.of(reader.accepted(text), **options), hooks)

    @listing
    def run(
        self,
        text: TextOrIds,
        pair: str | None = Options.pair,
        mask: str | Tensor | None = Options.mask,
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

    @listing
    def run_steps(self, text: TextOrIds, **options: Any) -> Steps[Trace | None]:
        """A long text's run, a layer at a time. The last result is the trace, which keeps no attention."""
        return trace_steps(self.plan(text, **options))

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

    def embed(self, text: TextOrIds | Iterable[Any], **options: Any) -> Tensor:
        """The checkpoint's own sentence embedding, or else the mean of its output. A list of texts gives [text, d]."""
        self._log_guessed_pooling()
        is_list = is_list_of_texts(text) and not (isinstance(text, Tensor) or self.reader.is_one(text))
        texts = list(cast(Iterable[Any], text)) if is_list else []
        if not any(map(self.reader.is_one, texts)):  # one input, or its ids
            return embeddings_of([self._plan_for_output(texts or text, **options)], LARGE_BATCH_TOKENS)[0]

        def plan(index: int, each: Any) -> Plan:
            try:
                return self._plan_for_output(each, **options)
            except InputError as error:
                raise refuse("in_list", index=index, cause=error) from None

        return embeddings_of(starmap(plan, enumerate(texts)), LARGE_BATCH_TOKENS)

    def similarity(
        self, first: TextOrIds, second: TextOrIds, *, second_prompt: str | None = None, **options: Any
    ) -> float:
        """Of two sentences, each encoded alone: their cosine, unless the model names another measure."""
        one, other = self.embed(first, **options), self.embed(second, **options | with_prompt(second_prompt))
        return float(self.readout.similarity(one, other))

    @study(
        "matching",
        needs_text=True,
        inputs=("text", "second_text"),
        keywords=("second_options",),
        applies=lambda readout: readout.has_product_similarity,
        passes=lambda size: 4 * size.tokens,  # for each token of both texts, with edits that take as long again
    )
    def explain_similarity_steps(
        self,
        first: str,
        second: str,
        *,
        second_prompt: str | None = None,
        second_options: Mapping[str, Any] | None = None,
        batch_tokens: int | None = None,
        **options: Any,
    ) -> Steps[Matching]:
        """[token of first, token of second]: each pair's part in `similarity`, to which they add up."""
        other = self.run(second, **options | with_prompt(second_prompt) | dict(second_options or {}))
        return matching_steps(self.run(first, **options), other, batch_tokens=batch_tokens)

    explain_similarity = to_the_end(explain_similarity_steps, scores_of, batch_tokens=LARGE_BATCH_TOKENS)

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
        if self.readout.reads_pictures:
            raise refuse("needs_text_model", model=self.name)
        if metric is not None or self.readout.reads_whole_text:
            plans = self._plans([(query, text) for text in texts], **options)
            by_depth = torch.stack([score_by_depth(each, metric) for each in in_parts(plans, attention=False)], 1)
            return Ranking.of_pairs(texts, by_depth, plans, metric)
        prompt = options.pop("prompt", None)
        for_query, for_passage = self.ranking_prompts
        plans = self._plans(texts, prompt=for_passage if passage_prompt is None else passage_prompt, **options)
        asked = self._plan_for_output(query, prompt=for_query if prompt is None else prompt, **options)
        self.readout.check_lengths([plan.text for plan in plans])  # before the work, and not half way through
        wanted = embeddings_by_depth(run_plans([asked], attention=False)[0])
        passages_by_depth = self._passages.by_depth(with_listeners(plans))
        by_depth = torch.stack([self.readout.similarity(wanted, each) for each in passages_by_depth], 1)
        return Ranking.of_embeddings(texts, by_depth, asked, plans)

    def score(self, text: str, metric: AnyMetric, **options: Any) -> float:
        """The metric's number for one run."""
        outcome = outcome_of(self._plan_for_output(text, **options))
        with computing():
            prepared = prepare(metric, outcome)
            if prepared.reads_embedding:
                self._log_guessed_pooling()
            return float(measure(prepared, outcome.batch_output))

    @listing
    def gradients(
        self, text: TextOrIds, names: Patterns, metric: AnyMetric | None = None, **options: Any
    ) -> dict[str, Tensor]:
        """The metric's gradient at each named value, shaped as `trace[name]`. In a name, `*` stands for anything.

        Without a metric, it is the logit of the model's own answer.
        """
        (plan,) = with_listeners([self._plan_for_output(text, **options)])
        return value_gradients(plan, as_list(names), metric)

    @study("lrp", inputs=("text",), keywords=QUESTION, fixed={"method": "lrp"}, passes=lambda size: BACKWARD + 1)
    @study("alti", inputs=("text",), keywords=("position", "metric"), fixed={"method": "alti"})
    @study(
        "occlusion",
        inputs=("text",),
        keywords=(*QUESTION, "by", "baseline"),
        fixed={"method": "occlusion"},
        passes=occlusion_passes,
    )
    @study(
        "gradients",
        inputs=("text",),
        keywords=(*QUESTION, "baseline"),
        fixed={"method": "integrated_gradients"},
        passes=gradient_passes,
    )
    def attribute_steps(
        self,
        text: str,
        target: str | None = None,
        method: str | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        steps: int = STEPS,
        baseline: str | None = None,
        by: str = "token",
        batch_tokens: int | None = None,
        **options: Any,
    ) -> Steps[Explanation]:
        """[token]: each token's part in the metric, which is the target's logit unless another is given.

        `rollout`, `norm` and `alti` depend only on where the number is read, and the others on the number itself.
        """
        (plan,) = with_listeners([self._plan_for_output(text, **options)])
        settings: dict[str, Any] = {"steps": steps, "baseline": baseline, "by": by, "batch_tokens": batch_tokens}
        method = self.reader.usual_explanation if method is None else method
        return explanation_steps(plan, method, target, position=position, metric=metric, **settings)

    attribute = to_the_end(attribute_steps, scores_of, batch_tokens=LARGE_BATCH_TOKENS)

    @study(
        "faithfulness",
        inputs=("text",),
        keywords=QUESTION,
        passes=lambda size: gradient_passes(size) + occlusion_passes(size) + 64,  # the quick methods, and the curves
    )
    def faithfulness_steps(
        self,
        texts: str | Iterable[Any],
        target: str | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        methods: Iterable[str] | None = None,
        batch_tokens: int | None = None,
        **options: Any,
    ) -> Steps[Faithfulness]:
        """How the answer falls as tokens are masked in each method's order: for one text, or the mean over a list."""
        if not (plans := self._plans([texts] if self.reader.is_one(texts) else texts, **options)):
            raise refuse("not_list", value=quote(texts))
        names = None if methods is None else checked_methods(methods)
        return mean_faithfulness_steps(plans, target, position, metric, names, batch_tokens)

    faithfulness = to_the_end(faithfulness_steps, itself, batch_tokens=LARGE_BATCH_TOKENS)

    @study("sweep", inputs=("text",), keywords=QUESTION, passes=lambda size: size.variants(size.heads))
    def sweep_steps(
        self,
        text: str,
        target: str | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        **options: Any,
    ) -> Steps[Sweep]:
        """[layer, head]: the metric with that head knocked out, minus the metric with it.

        Without a metric it is the target's probability or, where there is no prediction, how far the output moves.
        """
        return sweep_steps(self.run(text, **options), target, position=position, metric=metric)

    sweep = to_the_end(sweep_steps, scores_of)

    @study(
        "patch",
        inputs=("source", "text"),
        keywords=("position", "metric"),
        passes=lambda size: size.variants(size.heads + size.tokens),
    )
    def patch_steps(
        self,
        source: str,
        destination: str,
        answers: tuple[str, str] | None = None,
        *,
        position: int | None = None,
        metric: AnyMetric | None = None,
        **options: Any,
    ) -> Steps[Patching]:
        """Copies values from the source's run into the destination's, one token or head at a time."""
        options.pop("capture", None)  # neither trace is kept
        source_trace = self.run(source, capture=HEAD_OUTPUTS, **options)
        return patch_steps(source_trace, self.run(destination, **options), answers, position=position, metric=metric)

    patch = to_the_end(patch_steps, itself)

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

    def _log_guessed_pooling(self) -> None:
        """A bare tensor or number has no basis that could say that its pooling is a guess, so that is logged once."""
        if self.readout.guessed_pooling and not (self._has_logged_guess or self._checkpoint.no_embedding):
            self._has_logged_guess = True
            logging.getLogger("encoder").warning(say("basis.guessed_pooling.caveat", model=self.name))

    def _plan_for_output(self, text: Any, capture: Patterns = (), **options: Any) -> Plan:
        """For a method that returns no trace, and so has no use for `capture`."""
        return self.plan(text, **options)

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


def with_prompt(prompt: str | None) -> dict[str, Any]:
    return {} if prompt is None else {"prompt": prompt}


def is_list_of_texts(value: object) -> bool:
    """A loop over a text would give its letters, and one over a table or a dictionary the names of its columns."""
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and not is_table
