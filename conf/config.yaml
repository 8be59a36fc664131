# Later entries win. What suits one pair or trio only, such as the adder with the GA, is in tuned/.
defaults:
  - _self_
  - algorithm: ga
  - init: auto
  - model: null
  - problem: adder
  - optional tuned/model: ${problem}_${model}
  - optional tuned/algorithm: ${problem}_${algorithm}
  - optional tuned/trio: ${problem}_${algorithm}_${model}
  - experiment: null
  - override hydra/job_logging: none

population: null  # null: the algorithm's own choice
seed: null        # null: draw one, and record it
start: null       # where to begin: a run folder, a genome or a population

islands: 1         # populations, each of that size, that evolve apart
migrate_every: 50  # generations, after which each island sends its best to the next

# The run ends at the first of these that it reaches; null turns one off.
generations: ${default_generations}
evaluations: null
env_steps: null   # steps of a simulator, in the search
time_limit: null  # seconds
stop_at: null     # the champion's validation objective
patience: null    # generations without a better champion
default_generations: 1000  # It gives way to evaluations, env_steps or time_limit.

validate_every: auto  # generations; auto: 10, and in a long run more, where validating is not cheap
log_every: null       # generations between TensorBoard points; null: each of the first 500, and then ever fewer
checkpoint_every: 30  # seconds
quiet: false

device: auto
workers: 1          # processes for a function of one individual, or for Gymnasium; auto: one for each core
compile: auto       # auto: once a run has gone on for long enough to repay it
precision: float32  # of scoring; bfloat16 is faster and rougher, and validation stays in float32
block: null         # individuals scored at once; null: as many as suit the device

hydra:
  job:
    name: gaevo
  output_subdir: null  # Hydra would write over an earlier run's before gaevo could refuse the folder.
  run:
    dir: outputs/${hydra.runtime.choices.problem}-${now:%Y%m%d-%H%M%S-%f}
  sweep:
    dir: outputs/sweep-${now:%Y%m%d-%H%M%S-%f}
    subdir: ""  # gaevo names each job's folder after what is swept.
  hydra_logging:
    handlers:
      console:
        stream: ext://sys.stderr
    loggers:  # They would list batches as if those were the jobs.
      hydra._internal.core_plugins.basic_launcher: {level: WARNING}
      hydra_plugins.hydra_joblib_launcher._core: {level: WARNING}
