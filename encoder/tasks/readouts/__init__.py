"""One class for each task: where its head reads, what its logits mean, and what a user's target names."""

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.tasks.readouts.choices import Classifier, FillMask, Regression, Reranker, Tagger
from encoder.tasks.readouts.readout import Prediction, Readout, Target
from encoder.tasks.readouts.spans import QuestionAnswering

__all__ = ["READOUTS", "Prediction", "Readout", "Target", "readout_for"]

READOUTS: dict[str, type[Readout]] = {
    "fill-mask": FillMask,
    "tagger": Tagger,
    "classifier": Classifier,
    "reranker": Reranker,
    "regression": Regression,
    "question-answering": QuestionAnswering,
}


def readout_for(checkpoint: Checkpoint) -> Readout:
    return READOUTS[checkpoint.task.kind](checkpoint) if checkpoint.task else Readout(checkpoint)
