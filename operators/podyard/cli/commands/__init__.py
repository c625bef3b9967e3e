"""One module for each command. Every start imports them all, so they import their work inside the command."""
