"""All compiled code. Python validates, allocates and raises; the kernels here only loop."""
