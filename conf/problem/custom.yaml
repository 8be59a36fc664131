# @package _global_
# Your own fitness function, of genes or of networks: problem.fitness=my_module.my_function.
problem:
  _target_: gaevo.problems.custom.Custom
  fitness: null
  maximise: null  # true or false, unless the function declares it; a list for several objectives
  batched: true   # false: the function takes one individual at a time
  genes: null     # how many, where there is no model
  kind: real      # real, integer or binary; or a list, with an entry for each gene
  bounds: null    # [low, high]; or a list of those, with an entry for each gene
  inputs: null    # for model=mlp
  outputs: null
  noisy: null     # whether the same individual can score differently; null: try and see
  repeats: 16     # calls behind the validation score of a noisy function

device: cpu  # Your function may hold tensors of its own. For a GPU, move those and set device=cuda.
