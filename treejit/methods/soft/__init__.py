"""Training a soft tree."""
