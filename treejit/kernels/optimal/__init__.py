"""The search for optimal trees."""
