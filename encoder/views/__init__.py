"""The page's charts as ordinary Plotly figures. Each takes `language="en"` or `"zh"`."""

from encoder.views.activations import layer_writes, norms, paths, similarity, value
from encoder.views.attention import head, lines, overview, statistic
from encoder.views.corpus import arcs, clusters
from encoder.views.experiments import comparison, patching, sweep
from encoder.views.explain import attribution, cell_products, lens
from encoder.views.exports import corpus_csv, head_csv, report
from encoder.views.training import curves, snapshot

__all__ = [
    "arcs",
    "attribution",
    "cell_products",
    "clusters",
    "comparison",
    "corpus_csv",
    "curves",
    "head",
    "head_csv",
    "layer_writes",
    "lens",
    "lines",
    "norms",
    "overview",
    "patching",
    "paths",
    "report",
    "similarity",
    "snapshot",
    "statistic",
    "sweep",
    "value",
]
