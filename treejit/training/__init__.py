"""Growing and pruning: arrays in, trees out."""
