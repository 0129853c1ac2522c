"""Scoring many settings of one estimator from a few large trees.

A node's split does not depend on how far the tree may grow. So settings that differ only in their
limits on size *nest*: each one's tree is a *top* of the largest tree. Such settings are a *family*.
"""
