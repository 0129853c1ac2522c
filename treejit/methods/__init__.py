"""Ways to get a tree from the engine, or without it. Each has its own kernels."""
