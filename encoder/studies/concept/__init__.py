"""Concepts: directions in the residual stream, made from examples, along which a run can be scored and steered."""
