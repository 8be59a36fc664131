"""Networks that act in a simulator, with `[population, episodes]` stepped at once."""
