"""Pictures as users have them, and as a model sees them. A text's tokenizer is a part of its checkpoint."""
