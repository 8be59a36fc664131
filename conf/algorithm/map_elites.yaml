# MAP-Elites: fills a grid of descriptors with the best solution of each kind.
_target_: gaevo.algorithms.diversity.map_elites.MapElites
grid: null        # [low, high, cells] for each descriptor; null: about 400 cells over an environment's own ranges
baseline: null    # the score that adds nothing to the QD score; null: 0 if the first scores beat it, or else their worst
parents: fresh    # fresh: mostly elites that have been tried little; uniform: as in the paper
sigma: auto       # of the noise on each gene, as a share of its range if it has one; auto: a mixture of sizes
line: 0.4         # the spread of a child's step towards another elite, as a share of the way
