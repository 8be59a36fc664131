"""Quality diversity: the best solution of each kind, and not only the best of all."""
