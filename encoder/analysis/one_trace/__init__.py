"""What can be read from one trace, or from two side by side."""
