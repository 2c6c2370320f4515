"""Encoder Explorer: see, change and measure all that a Transformer encoder does with a sentence.

`load` opens a `Model`, and `Model.run` gives a `Trace`, which holds everything that the model computed. The functions
of `encoder.analysis` turn a trace into numbers, and those of `encoder.views` draw them. The examples in all the other
docstrings use the names that this one defines.

Examples:
    >>> import torch
    >>> import encoder
    >>> model = encoder.load("google-bert/bert-base-uncased")
    >>> trace = model.run("The capital of France is [MASK].")
    >>> classifier = encoder.load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    >>> embedder = encoder.load("sentence-transformers/all-MiniLM-L6-v2")
    >>> cat_trace = encoder.load("google/vit-base-patch16-224").run(encoder.data.PICTURES / "cat.jpg")
    >>> reviews = [
    ...     {"text": "A warm, funny film.", "label": "positive"},
    ...     {"text": "Not bad at all.", "label": "positive"},
    ...     {"text": "Two hours that I want back.", "label": "negative"},
    ...     {"text": "If only it were good.", "label": "negative"},
    ... ]
"""

from importlib import import_module
from types import ModuleType

from encoder import own_process  # noqa: F401  (it must come before torch)
from encoder.model.modes import export_in_usual_modes

# isort: split
from encoder import analysis, data
from encoder.analysis.experiments.patching import Patching
from encoder.analysis.results import Result
from encoder.errors import InputError
from encoder.facade import Model, build, check_save, is_cached, load
from encoder.inputs.picture import Picture
from encoder.limits import Limits
from encoder.model.attention import MultiHeadedAttention
from encoder.model.config import Config
from encoder.model.embeddings import TextEmbeddings
from encoder.model.feed_forward import FeedForwardLayer
from encoder.model.hooks import NamedValue, listen
from encoder.model.layers import EncoderLayer, TransformerEncoder, clones
from encoder.model.norms import NormalizationLayer, SublayerConnectionWithNormalization
from encoder.model.positions import PositionalEncoding
from encoder.observing.checks.check import check
from encoder.observing.checks.report import CheckReport
from encoder.observing.observation import Observation, observe
from encoder.progress import finish
from encoder.runs.basis import Basis
from encoder.runs.interventions import Block, BlockToken, Hide, Intervention, Interventions, KnockOut
from encoder.runs.options import Options
from encoder.runs.plan import Plan
from encoder.runs.trace import Trace
from encoder.runs.trace_file import load_trace, save_trace
from encoder.runs.tracing import run_plans
from encoder.studies.blame.measuring import Blame
from encoder.studies.circuit import Circuit
from encoder.studies.concept.concept import Concept, load_concept, ready_concepts
from encoder.studies.concept.steering import Erase, Steer
from encoder.studies.corpus.contexts import Contexts
from encoder.studies.corpus.measuring import CorpusReport
from encoder.studies.declaration import STUDIES, Study, TableShape
from encoder.studies.evaluate.result import Evaluation
from encoder.studies.probe.measuring import Probing
from encoder.studies.prune import Pruning
from encoder.studies.retrieve.result import Retrieval
from encoder.studies.stress.measuring import Stress
from encoder.studies.words.measuring import Words
from encoder.tasks.metrics import Lead, Logit, LogitDifference, LogProbability, Metric, Probability, Similarity
from encoder.tasks.output import BatchOutput
from encoder.tasks.readouts import Prediction
from encoder.training.loop import Recipe, Snapshot, TrainingRun, train, training_steps

__all__ = [
    "STUDIES",
    "Basis",
    "BatchOutput",
    "Blame",
    "Block",
    "BlockToken",
    "CheckReport",
    "Circuit",
    "Concept",
    "Config",
    "Contexts",
    "CorpusReport",
    "EncoderLayer",
    "Erase",
    "Evaluation",
    "FeedForwardLayer",
    "Hide",
    "InputError",
    "Intervention",
    "Interventions",
    "KnockOut",
    "Lead",
    "Limits",
    "LogProbability",
    "Logit",
    "LogitDifference",
    "Metric",
    "Model",
    "MultiHeadedAttention",
    "NamedValue",
    "NormalizationLayer",
    "Observation",
    "Options",
    "Patching",
    "Picture",
    "Plan",
    "PositionalEncoding",
    "Prediction",
    "Probability",
    "Probing",
    "Pruning",
    "Recipe",
    "Result",
    "Retrieval",
    "Similarity",
    "Snapshot",
    "Steer",
    "Stress",
    "Study",
    "SublayerConnectionWithNormalization",
    "TableShape",
    "TextEmbeddings",
    "Trace",
    "TrainingRun",
    "TransformerEncoder",
    "Words",
    "analysis",
    "build",
    "check",
    "check_save",
    "clones",
    "data",
    "finish",
    "is_cached",
    "listen",
    "load",
    "load_concept",
    "load_trace",
    "observe",
    "ready_concepts",
    "run_plans",
    "save_trace",
    "train",
    "training_steps",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("views", "ui"):  # on first use, so that `import encoder` loads neither Plotly nor Gradio
        return import_module(f"encoder.{name}")
    raise AttributeError(f"module 'encoder' has no attribute {name!r}")


export_in_usual_modes(globals(), ["build", "load", "load_trace", "run_plans", "save_trace", "train", "training_steps"])
