"""Training a soft tree, whose splits are the logistic gates of `model/gates.py`.

- `training.py` runs the epochs of gradient descent, and makes the `Tree`.
- `gradients.py` holds the parameters, the loss and its gradients, and the optimiser.
- `teacher.py` asks another model for the targets, to distil that model.
"""
