"""Selection, crossover, mutation and initialisation: plain functions of tensors and random draws."""
