# @package _global_
# Your own fitness function, of genes or of networks: problem.fitness=my_module.my_function.
defaults:
  - override /algorithm: auto

problem:
  _target_: gaevo.problems.custom.Custom
  fitness: null
  maximise: null  # true or false, unless the function declares it; a list for several objectives
  batched: null   # whether the function takes a whole population, or one individual; null: try and see
  numpy: null     # whether it takes NumPy's arrays, or tensors; null: try and see
  genes: null     # how many, where there is no model; or their names, as in {width: [0.5, 3], teeth: {integer: [8, 60]}}
  kind: real      # real, integer, binary or permutation; or a list of the first three, with an entry for each gene
  bounds: null    # [low, high], with null for an open side; or a list of those, with an entry for each gene
  dtype: auto     # of the genes; auto: float64 for NumPy, named genes and narrow bounds, and otherwise float32
  inputs: null    # for model=mlp
  outputs: null
  noisy: null     # whether the same individual can score differently; null: try and see
  repeats: 16     # calls behind the validation score of a noisy function

default_generations: auto
device: cpu  # Your function may hold tensors of its own. For a GPU, move those and set device=cuda.
