"""The encoder's parts, one idea to a file.

Read them in this order: embeddings, positions, attention, feed_forward, norms, layers, network.
"""
