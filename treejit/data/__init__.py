"""From the tables that users pass to the arrays that kernels read."""
