"""The methods of `Model` that give activations a meaning: concepts, and the contexts of a vector."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, cast

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data import SAMPLES
from encoder.data.examples import read_texts
from encoder.data.table import Column
from encoder.errors import one_of, quote, refuse
from encoder.model.modes import methods_in_usual_modes
from encoder.progress import Steps
from encoder.runs.readers import reader_for
from encoder.studies.common.setup import Setup
from encoder.studies.concept.building import made_for, steps_of_examples, steps_of_table
from encoder.studies.concept.concept import Concept
from encoder.studies.corpus.contexts import Contexts
from encoder.studies.corpus.measuring import context_steps
from encoder.studies.declaration import itself, to_the_end

BUILT_IN_TEXTS = {"en": "contexts.en.txt", "zh": "contexts.zh.txt", "protein": "proteins.txt"}
PROBES = {"en": "the animal was tired", "zh": "我喜欢猫很安静", "protein": "MTEYKLVVVG"}


@methods_in_usual_modes
class OnActivations:
    _checkpoint: Checkpoint

    def concept_steps(
        self,
        examples: Any,
        counter_examples: Iterable[Any] | None = None,
        *,
        of: Any = None,
        name: str | None = None,
        prompt: str | None = None,
        text: Column | None = None,
        label: Column | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
    ) -> Steps[Concept | None]:
        """A direction in the residual stream: the examples' mean state, minus the counter-examples'.

        Args:
            examples: Texts or pictures. In a text with marks, such as `the *bank* shut`, only the marked words count.
                With `of`, it is a table as `evaluate` takes one.
            counter_examples: The other group, if there is no `of`.
            of: A label of the table. Its rows, or its tagged words, are set against all the others.
            name: What the concept is called in charts and reports.
            prompt: As in `run`. A prompt's own tokens do not count.
            text: The table's column of texts, if it is not the usual one. `label`, `sheet` and `encoding` likewise.

        Returns:
            A `Concept`, which scores a trace, and which `Steer` and `Erase` take.
        """
        checkpoint = self._checkpoint
        if (of is None) == (counter_examples is None):
            raise refuse("concept_arguments")
        concept = Concept(name if name is not None else "concept" if of is None else str(of), prompt=prompt)
        if of is not None:
            setup = Setup.of(checkpoint, prompt=prompt, sheet=sheet, encoding=encoding).for_labels(of_words=False)
            dataset = reader_for(checkpoint).dataset(examples, (text, None, label), sheet, encoding, [])
            return steps_of_table(setup, concept, dataset, of)
        for side in (examples, counter_examples):
            if not isinstance(side, Iterable) or isinstance(side, str | Mapping) or hasattr(side, "columns"):
                raise refuse("not_list", value=quote(side))
        first, second = list(examples), list(counter_examples or ())
        if not checkpoint.processor:
            concept = replace(concept, examples=tuple(first), counter_examples=tuple(second))
        return steps_of_examples(checkpoint, concept, first, second)

    concept = to_the_end(concept_steps, lambda concept: cast(Concept, concept))

    def remake(self, concept: Concept | dict[str, Any] | str) -> Concept:
        """This model's own concept from another's typed examples, a concept's JSON, or a ready-made one's name."""
        concept = Concept.of(concept)
        if not concept.examples:
            raise refuse("concept_without_examples", name=quote(concept.name))
        return made_for(self._checkpoint, replace(concept, model="", weights="", vectors=None))

    def contexts_steps(
        self,
        data: Any = None,
        text: Column | None = None,
        *,
        language: Literal["en", "zh", "protein"] | None = None,
        **options: Any,
    ) -> Steps[Contexts]:
        """Indexes a text, so that `nearest` can say what a vector is like, and `of_neuron` what excites a neuron.

        Args:
            data: A table as `corpus` takes one. Without it, the built-in text is indexed.
            text: The table's column of texts, if it is not the usual one.
            language: Of the built-in text. The default is the one that the model reads best.
            **options: Those of `run`, and a table's `sheet` and `encoding`. A long text is truncated.
        """
        checkpoint = self._checkpoint
        checkpoint.tokenizer  # noqa: B018  (it refuses a picture model)
        if data is None:
            data = SAMPLES / BUILT_IN_TEXTS[one_of("language", language or best_read(checkpoint), BUILT_IN_TEXTS)]
        setup = Setup.of(checkpoint, **options).for_labels(of_words=False)
        return context_steps(setup, read_texts(data, text, checkpoint.limits, setup.sheet, setup.encoding))

    contexts = to_the_end(contexts_steps, itself, batch_tokens=LARGE_BATCH_TOKENS)


def best_read(checkpoint: Checkpoint) -> str:
    """The first language whose probe has no unknown token, and is not spelt out in more pieces than it has letters."""

    def is_read(language: str) -> bool:
        text = checkpoint.tokenizer.describe(checkpoint.tokenizer.split(PROBES[language]))
        most = len(PROBES[language].split()) + 1 if language == "en" else len(PROBES[language])
        return not text.positions("unknown") and len(text.positions("text")) <= most

    return next(filter(is_read, PROBES), "en")
