"""Gradio keeps a token for every login until it stops. Here they expire."""

import time

from encoder.limits import Limits


class Logins:
    def __init__(self) -> None:
        self.first_seen: dict[str, float] = {}

    def tidy(self, tokens: dict[str, str], limits: Limits) -> None:
        """`tokens` is Gradio's own table, the oldest first."""
        now = time.monotonic()
        newest = {token: self.first_seen.get(token, now) for token in list(tokens)[-limits.logins :]}
        self.first_seen = {token: since for token, since in newest.items() if now - since < limits.login_seconds}
        for token in tokens.keys() - self.first_seen.keys():
            tokens.pop(token, None)
