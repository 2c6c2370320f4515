"""Tells editors and type checkers the methods that the built-in studies give to `Model`. Nothing here runs."""

from collections.abc import Callable

from encoder.progress import Steps
from encoder.studies.blame.measuring import Blame
from encoder.studies.circuit import Circuit
from encoder.studies.circuit.measuring import HeadScores
from encoder.studies.corpus.measuring import CorpusReport
from encoder.studies.declaration import WithStudies
from encoder.studies.evaluate.result import Evaluation
from encoder.studies.probe.measuring import Probing
from encoder.studies.prune import Pruning
from encoder.studies.prune.measuring import Importance
from encoder.studies.retrieve.result import Retrieval
from encoder.studies.stress.measuring import Stress
from encoder.studies.words.measuring import Words


class StudyMethods(WithStudies):
    evaluate: Callable[..., Evaluation]
    evaluate_steps: Callable[..., Steps[Evaluation]]
    words: Callable[..., Words]
    words_steps: Callable[..., Steps[Words]]
    stress: Callable[..., Stress]
    stress_steps: Callable[..., Steps[Stress]]
    blame: Callable[..., Blame]
    blame_steps: Callable[..., Steps[Blame]]
    retrieve: Callable[..., Retrieval]
    retrieve_steps: Callable[..., Steps[Retrieval]]
    prune: Callable[..., Pruning]
    prune_steps: Callable[..., Steps[Importance]]
    circuit: Callable[..., Circuit]
    circuit_steps: Callable[..., Steps[HeadScores]]
    probe: Callable[..., Probing]
    probe_steps: Callable[..., Steps[Probing]]
    corpus: Callable[..., CorpusReport]
    corpus_steps: Callable[..., Steps[CorpusReport]]
