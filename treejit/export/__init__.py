"""Writing a model in another language."""
