"""Where rows go. Each destination commits them together with the record of what was loaded."""
