"""Detects the rows of a CSV file or sheet that are not data: totals, headings, footers and other tables."""
