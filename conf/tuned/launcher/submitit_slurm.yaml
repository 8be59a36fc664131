# @package _global_
# A Slurm job for each run. One that runs out of time is queued again, and goes on from its checkpoint.
hydra:
  launcher:
    cpus_per_task: 4
    timeout_min: 60
    mem_gb: 8
    max_num_timeout: 20
  job:
    env_set:
      OMP_NUM_THREADS: ${hydra.launcher.cpus_per_task}
