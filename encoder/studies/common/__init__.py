"""What several studies share: how a table is read and batched, and the pieces of their blocks and charts."""
