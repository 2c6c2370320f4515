"""From a text and its options to a trace. Read: options, plan, batch, edits, forward, tracing, trace."""
