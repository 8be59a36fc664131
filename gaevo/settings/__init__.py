"""Composes and checks settings, for the command line and for Python. Imports no torch."""
