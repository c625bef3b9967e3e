"""From the bytes of a file to tables of cells: one module for each format, imported when it is met."""
