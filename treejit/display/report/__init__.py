"""The report: one page from which someone without Python can judge a model."""
