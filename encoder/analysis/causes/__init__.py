"""From a model's errors to their cause: the words that it leans on, what breaks it, and the rows that taught it."""
