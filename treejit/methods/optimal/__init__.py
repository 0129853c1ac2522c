"""Optimal trees. `docs/optimal.md` explains the search."""
