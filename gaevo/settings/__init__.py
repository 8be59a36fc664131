"""Composes and checks settings, for the command line and for Python. Only checking a part loads torch."""
