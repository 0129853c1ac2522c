"""Tables that say what a model does, and why."""
