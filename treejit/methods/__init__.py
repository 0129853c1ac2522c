"""Ways to get a tree from the engine, or without it."""
