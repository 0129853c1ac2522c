"""The editor: a controller in Python, which tells a thin page in JavaScript what to show."""
