"""Tests of a student's own attention, layer or stack, by what it does and never by the names inside it.

`copying`, `calling` and `probe` run the module. `weights`, `heads`, `masks` and `layers` judge what it does.
"""
