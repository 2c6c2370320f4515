"""From a text and its options to a trace. Read: options, edits, plan, batch, forward, tracing, trace."""
