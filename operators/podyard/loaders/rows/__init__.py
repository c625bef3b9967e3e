"""Rows of a CSV file or sheet that are not data: totals, headings, closing lines and other tables."""
