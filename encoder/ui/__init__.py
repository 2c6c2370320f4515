"""The page. The browser sends its state with each event; Python answers with the new state and what to show."""

from encoder.ui.web.mounting import mount

__all__ = ["mount"]
