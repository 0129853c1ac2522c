"""Optimal trees. `docs/architecture.md` explains the search."""
