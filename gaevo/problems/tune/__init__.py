"""Evolves a network's design, and leaves its weights to gradient descent."""
