"""One module for each tab: `draw` builds it, and `captures` names the values that it will read from the run."""
