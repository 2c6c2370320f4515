"""The page's charts as ordinary Plotly figures. Each takes `language="en"` or `"zh"`.

Those that need an analysis run it, unless `result=` gives them what that function of `encoder.analysis` returned.
"""

from encoder.views.activations import layer_writes, norms, paths, similarity, value
from encoder.views.attention import head, lines, link, overview, statistic
from encoder.views.corpus import arcs, clusters
from encoder.views.experiments import comparison, patching, sweep
from encoder.views.explain import attribution, cell_products, cell_values, lens
from encoder.views.exports import corpus_csv, describe, head_csv, report
from encoder.views.interactive_view import InteractiveView, interactive
from encoder.views.style import WEIGHT_COLOURS, without_validation
from encoder.views.training import curves, snapshot

__all__ = [
    "WEIGHT_COLOURS",
    "InteractiveView",
    "arcs",
    "attribution",
    "cell_products",
    "cell_values",
    "clusters",
    "comparison",
    "corpus_csv",
    "curves",
    "describe",
    "head",
    "head_csv",
    "interactive",
    "layer_writes",
    "lens",
    "lines",
    "link",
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
    "without_validation",
]
