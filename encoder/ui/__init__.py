"""The page. The browser holds the state and sends it with each event; Python answers with the new state and what to show."""
