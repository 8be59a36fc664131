"""Ask/tell algorithms. They know a search space and costs, never a problem."""
