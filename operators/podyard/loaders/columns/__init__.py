"""From cells to typed columns: the narrowest type that loses nothing, and exact conversion to it."""
