"""Where data comes from. Each source is one module, imported only when a load uses it."""
