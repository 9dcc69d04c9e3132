"""From the user's array to a problem."""
