"""NEAT, which evolves a network's wiring together with its weights."""
