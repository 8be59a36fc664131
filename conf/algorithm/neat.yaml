# NEAT: networks start with no hidden node, and evolve their wiring with their weights.
# The model gives only its activations and bias; with model=recurrent, links may loop back.
_target_: gaevo.algorithms.neat.algorithm.Neat
nodes: 32            # the most hidden nodes that a network may have
add_node: 0.1        # the chance that a child gains a node...
add_link: 0.5        # ...and a link
remove_node: 0.1     # the chance that it loses a node...
remove_link: 0.3     # ...or a link
parsimony: 0.0       # what each link counts against a network in selection, in the fitness's units
sigma: 1.0           # the largest step of the weights, as a share of their size
crossover_rate: 0.75 # the share of children that have two parents
species: 5           # how many to aim at
survival: 0.2        # the share of a species that breeds
stagnation: 15       # generations without progress, after which a species dies out, unless it has the best
