"""Choosing a tree's size."""
