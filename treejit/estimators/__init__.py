"""What users call: parameters, `fit` and `predict`."""
