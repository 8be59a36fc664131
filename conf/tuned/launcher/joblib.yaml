# @package _global_
# A worker for each core. joblib shares the cores out among them, and gaevo the GPUs.
hydra:
  launcher:
    n_jobs: -1
    batch_size: 1
