"""Totals for each shift, day and week."""
