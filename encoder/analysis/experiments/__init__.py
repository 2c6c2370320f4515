"""Many variants of one run, each measured by a metric."""
