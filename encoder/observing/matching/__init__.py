"""Matches a student's own encoder to our parts, by what it does when it is run and never by the names inside it.

`recording` keeps what one run did, and `trials` makes the runs. `layers` sorts a recording's parts into layers, and
`design` makes a config and weights of them. The match is only a proposal, which `facade/own.py` then proves.
"""
