"""Questions about a model's data: which words it leans on, what breaks it, what taught it, and what it retrieves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.analysis.causes.blame import Blame, blame_steps
from encoder.analysis.causes.changes import changes_in
from encoder.analysis.causes.errors import Shading, shade_errors, shading_steps
from encoder.analysis.causes.stress import Stress, stress_steps
from encoder.analysis.causes.training_index import TrainingIndexes
from encoder.analysis.causes.words import Words, words_steps
from encoder.analysis.datasets.setup import Setup
from encoder.analysis.retrieval.measures import DEPTH
from encoder.analysis.retrieval.retrieval import Retrieval
from encoder.analysis.retrieval.searching import RERANKED, Embedder, retrieve_steps
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.collection_columns import COLLECTION_COLUMNS, Reading
from encoder.data.collections import read_collection
from encoder.data.label_rules import check_no_labels
from encoder.errors import quote, refuse, whole_number
from encoder.facade.datasets import COLUMNS, Chosen, can_be_scored, checkpoint_of, has_its_texts
from encoder.facade.studies import BACKWARD, itself, study, to_the_end
from encoder.limits import MAX_SEED
from encoder.model.modes import methods_in_usual_modes
from encoder.progress import Steps
from encoder.tasks.readouts import Readout, readout_for
from encoder.tasks.scoring import Case, OfTheWholeText, Scoring

if TYPE_CHECKING:
    from encoder.facade.model import Model


def labels_whole_texts(readout: Readout) -> bool:
    return can_be_scored(readout) and readout.reads_whole_text and bool(readout.scoring(False).labels)


def check_labels_whole_texts(checkpoint: Checkpoint, name: str) -> None:
    if not labels_whole_texts(readout_for(checkpoint)):
        raise refuse("needs_classifier", study=name, model=checkpoint.name)


@methods_in_usual_modes
class OnErrors:
    """Methods of `Model`. They read a table as `evaluate` does."""

    _checkpoint: Checkpoint
    _training_indexes: TrainingIndexes

    @study(
        "words",
        needs_text=True,
        reads_table=True,
        about="data",
        inputs=COLUMNS,
        settings=("labels", "truncate"),
        applies=labels_whole_texts,
        passes=lambda size: BACKWARD + 1,
    )
    def words_steps(
        self, data: Any, text: Chosen = None, pair: Chosen = None, label: Chosen = None, **options: Any
    ) -> Steps[Words]:
        """What a classifier leans on, for each of its labels. The table needs no labels."""
        check_labels_whole_texts(self._checkpoint, "words")
        setup = Setup.of(self._checkpoint, **options)
        setup, scoring, labelled = setup.scored_if_labelled(setup.dataset(data, text, pair, label))
        assert isinstance(scoring, OfTheWholeText)
        return words_steps(setup, scoring, labelled)

    words = to_the_end(words_steps, itself)  # in small batches, as a gradient holds all that its pass computed

    @study(
        "stress",
        needs_text=True,
        reads_table=True,
        about="data",
        inputs=("changes", *COLUMNS),
        settings=("labels", "truncate"),
        applies=can_be_scored,
        fits=has_its_texts,
        passes=lambda size: 7 * size.runs_per_row,  # the original, and each change that the page offers
    )
    def stress_steps(
        self,
        data: Any,
        changes: Any = None,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        seed: int = 0,
        **options: Any,
    ) -> Steps[Stress]:
        """The same rows under each change, beside the originals. Without labels it still counts flipped answers.

        A change is `"typos"`, `"case"`, `"punctuation"`, `"names"`, `"add:PHRASE"`, `"remove:WORD"`, or a function
        from a text to a text.
        """
        chosen, seed = changes_in(changes), whole_number("seed", seed, 0, MAX_SEED)
        setup = Setup.of(self._checkpoint, **options)
        return stress_steps(*setup.scored_if_labelled(setup.dataset(data, text, pair, label)), chosen, seed)

    stress = to_the_end(stress_steps, itself, batch_tokens=LARGE_BATCH_TOKENS)

    @study(
        "blame",
        needs_text=True,
        reads_table=True,
        about="example",
        inputs=("example", "table", *COLUMNS),
        settings=("labels", "truncate"),
        applies=labels_whole_texts,
        passes=lambda size: BACKWARD,
    )
    def blame_steps(
        self,
        example: str | tuple[str, str] | Case,
        train: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        **options: Any,
    ) -> Steps[Blame]:
        """The training rows most behind the model's answer to a text, a pair of texts or an evaluation's case.

        The table is run once: further questions about the same rows only compare with what was kept.
        """
        check_labels_whole_texts(self._checkpoint, "blame")
        texts = (example.text, example.pair) if isinstance(example, Case) else example
        first, second = texts if isinstance(texts, tuple | list) and len(texts) == 2 else (texts, None)
        if not isinstance(first, str):
            raise refuse("not_text", value=quote(first))
        setup = Setup.of(self._checkpoint, **options)
        scored = setup.scored(setup.dataset(train, text, pair, label))
        return blame_steps(*scored, first, second, self._training_indexes)

    blame = to_the_end(blame_steps, itself)

    @study(
        "retrieve",
        needs_text=True,
        reads_table=True,
        about="data",
        settings=("truncate", "against", "reranker", "split", *COLLECTION_COLUMNS),
        applies=lambda readout: readout.embeds_sentences,
        fits=lambda readout, table: table.is_collection or table.may_have_pair,
        passes=lambda size: 2,  # the plain model may be run too
    )
    def retrieve_steps(
        self,
        data: Any,
        corpus: Any = None,
        judgments: Any = None,
        *,
        split: str | None = None,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        title: Chosen = None,
        query_id: Chosen = None,
        document_id: Chosen = None,
        judged_query: Chosen = None,
        judged_document: Chosen = None,
        reranker: "Model | None" = None,
        rerank: int = RERANKED,
        against: "Model | None" = None,
        passage_prompt: str | None = None,
        **options: Any,
    ) -> Steps[Retrieval]:
        """nDCG, MRR and recall. `data` is the queries, a folder or zip in BEIR's layout, or a table of judged pairs.

        `text`, `pair` and `label` name the columns of the queries' texts, the documents' texts and the grades, and
        `title` one to put before each document; `label=""` and `title=""` say that there is none. `query_id` and
        `document_id` name the ids' columns in the queries and the corpus, and `judged_query` and `judged_document`
        those in the judgments.

        A `reranker` rescores each query's first `rerank` documents. The `baseline` is the model `against`, or else
        the ranking before the reranker, or else this model unchanged.
        """
        setup = Setup.of(self._checkpoint, **options)
        check_no_labels(setup.labels)
        another, scorer = checkpoint_of(against), checkpoint_of(reranker)
        for each in filter(None, (self._checkpoint, another)):
            if readout_for(each).reads_whole_text:
                raise refuse("cannot_search", model=each.name)
        if scorer and not (readout_for(scorer).reads_whole_text and len(readout_for(scorer).labels) == 1):
            raise refuse("not_reranker", model=scorer.name)
        count = whole_number("rerank", rerank, 1, DEPTH)
        columns = (query_id, text, document_id, pair, title, judged_query, judged_document, label)
        chosen = dict(zip(COLLECTION_COLUMNS, columns, strict=True))
        reading = Reading(self._checkpoint.limits, setup.sheet, setup.encoding, chosen)
        collection = read_collection(data, corpus, judgments, split, reading)
        other = Embedder.of(setup.plain(another)) if another else None
        if not (another or scorer or setup.is_plain):
            other = Embedder.of(setup.plain(), passage_prompt)
        rescoring = Setup.of(scorer, setup.batch_tokens, truncate=setup.settings.truncate or True) if scorer else None
        return retrieve_steps(Embedder.of(setup, passage_prompt), collection, other, rescoring, count)

    retrieve = to_the_end(retrieve_steps, itself, batch_tokens=LARGE_BATCH_TOKENS)

    def shade_errors(self, scoring: Scoring, cases: Sequence[Case], **options: Any) -> Shading:
        """For some cases of an evaluation with this `scoring`: each word's part in the error, by the case's `row`."""
        return shade_errors(Setup.of(self._checkpoint, **options), scoring, cases)

    def shade_errors_steps(self, scoring: Scoring, cases: Sequence[Case], **options: Any) -> Steps[Shading]:
        """The same as `shade_errors`, a pass at a time."""
        return shading_steps(Setup.of(self._checkpoint, **options), scoring, cases)
