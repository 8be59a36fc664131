# @package _global_
# Every job at once, on this machine.
hydra:
  launcher:
    cpus_per_task: 1
    timeout_min: 1440
  job:
    env_set:
      OMP_NUM_THREADS: ${hydra.launcher.cpus_per_task}
