"""Pictures of trees, and plots."""
