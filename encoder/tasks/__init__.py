"""From the encoder's output to an answer. A readout knows one task; a metric turns a pass into one number."""
