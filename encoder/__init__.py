"""Encoder Explorer: see, change and measure all that a Transformer encoder does with a sentence."""

from importlib import import_module
from types import ModuleType

from encoder import analysis
from encoder.analysis.datasets.survey import CorpusReport
from encoder.analysis.experiments import Patching
from encoder.errors import InputError
from encoder.facade import Model, build, load
from encoder.limits import Limits
from encoder.model.attention import MultiHeadedAttention
from encoder.model.config import Config
from encoder.model.embeddings import TextEmbeddings
from encoder.model.feed_forward import FeedForwardLayer
from encoder.model.hooks import listen
from encoder.model.layers import EncoderLayer, TransformerEncoder, clones
from encoder.model.norms import NormalizationLayer, SublayerConnectionWithNormalization
from encoder.model.positions import PositionalEncoding
from encoder.runs.interventions import Block, BlockToken, Interventions, KnockOut
from encoder.runs.trace import Prediction, Trace
from encoder.runs.trace_file import load_trace, save_trace
from encoder.training.loop import Snapshot, TrainingRun, train

__all__ = [
    "Block",
    "BlockToken",
    "Config",
    "CorpusReport",
    "EncoderLayer",
    "FeedForwardLayer",
    "InputError",
    "Interventions",
    "KnockOut",
    "Limits",
    "Model",
    "MultiHeadedAttention",
    "NormalizationLayer",
    "Patching",
    "PositionalEncoding",
    "Prediction",
    "Snapshot",
    "SublayerConnectionWithNormalization",
    "TextEmbeddings",
    "Trace",
    "TrainingRun",
    "TransformerEncoder",
    "analysis",
    "build",
    "clones",
    "listen",
    "load",
    "load_trace",
    "save_trace",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    if name == "views":  # on first use, so that `import encoder` does not load Plotly
        return import_module("encoder.views")
    raise AttributeError(f"module 'encoder' has no attribute {name!r}")
