"""Searches from one point, which the portfolio hands over to. They are sequential and small, so they run in NumPy."""
