"""Fitted trees: their arrays, conditions, predictions and saved form."""
