"""What replaces parts of the search for some kinds of fit. Other fits never compile any of it."""
