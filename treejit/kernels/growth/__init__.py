"""Growing a tree from splits."""
