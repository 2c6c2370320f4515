"""One file for each task: where its head reads, what its logits mean, what a target names, and how it is scored."""

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.tasks.readouts.classifier import Classifier, Regression, Reranker
from encoder.tasks.readouts.fill_mask import FillMask
from encoder.tasks.readouts.readout import RAW, Prediction, Readout, Target, label_in, scale_name
from encoder.tasks.readouts.spans import QuestionAnswering
from encoder.tasks.readouts.tagger import Tagger
from encoder.tasks.readouts.zero_shot import ZeroShot

__all__ = ["RAW", "READOUTS", "Prediction", "Readout", "Target", "ZeroShot", "label_in", "readout_for", "scale_name"]

READOUTS: dict[str, type[Readout]] = {
    "fill-mask": FillMask,
    "tagger": Tagger,
    "classifier": Classifier,
    "cross-encoder": Reranker,
    "regression": Regression,
    "question-answering": QuestionAnswering,
    "zero-shot": ZeroShot,
}


def readout_for(checkpoint: Checkpoint, dimensions: int | None = None) -> Readout:
    kind = READOUTS[checkpoint.task.kind] if checkpoint.task else Readout
    return kind(checkpoint, dimensions)
