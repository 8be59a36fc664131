# Each part as it was first stored. Add an entry for a new part, and leave the others as they are:
# a setting that comes later belongs in `LATER`, in gaevo/settings/migration.py.
algorithm/cma: {_target_: gaevo.algorithms.cma.CMA, sigma: 0.3}
algorithm/cosyne: {_target_: gaevo.algorithms.cosyne.CoSyNE, tournament_size: 4, sigma: 0.1, mutation_rate: 0.3}
algorithm/de: {_target_: gaevo.algorithms.de.DifferentialEvolution, base: best, scale: [0.5, 1.0], crossover_rate: 0.7}
algorithm/ga: {_target_: gaevo.algorithms.genetic.GeneticAlgorithm, selection: {_target_: gaevo.operators.selection.truncation,
      share: 0.125}, crossover: {_target_: gaevo.operators.crossover.uniform, rate: 0.5}, mutation: {
      _target_: gaevo.operators.mutation.auto, scale: [0.5, 1.0], share: 0.25, sigma: [0.0001, 1.0]},
    crossover_rate: 0.1, twins: false, mating_pool: null, elites: 0.125, elitism: survivors, restart_after: 30,
    restart_gain: 0.5, shared_noise: true}
algorithm/low_rank_es: {_target_: gaevo.algorithms.low_rank_es.LowRankES, optimiser: {_target_: gaevo.operators.optimisers.adamw,
      learning_rate: 0.02, weight_decay: 0.0, beta1: 0.9, beta2: 0.999}, sigma: 0.05, half_life: null,
    restart_every: null}
algorithm/nsga2: {_target_: gaevo.algorithms.nsga2.NSGA2, selection: {_target_: gaevo.operators.selection.tournament,
      size: 2}, crossover: {_target_: gaevo.operators.crossover.sbx, eta: 15}, mutation: {_target_: gaevo.operators.mutation.polynomial,
      eta: 20, rate: null}}
algorithm/pgpe: {_target_: gaevo.algorithms.pgpe.PGPE, optimiser: {_target_: gaevo.operators.optimisers.adamw,
      learning_rate: 0.02, weight_decay: 0.0, beta1: 0.9, beta2: 0.999}, sigma: 0.1, sigma_rate: 0.1,
    half_life: null, restart_every: null, shared_noise: true}
algorithm/snes: {_target_: gaevo.algorithms.snes.SNES, sigma: 0.2, learning_rate: 1.0, sigma_rate: null,
    shared_noise: true}
algorithm/crossover/blend: {_target_: gaevo.operators.crossover.blend, alpha: 0.5}
algorithm/crossover/column_shuffle: {_target_: gaevo.operators.crossover.column_shuffle}
algorithm/crossover/one_point: {_target_: gaevo.operators.crossover.one_point, per: genome}
algorithm/crossover/sbx: {_target_: gaevo.operators.crossover.sbx, eta: 15}
algorithm/crossover/two_point: {_target_: gaevo.operators.crossover.two_point}
algorithm/crossover/uniform: {_target_: gaevo.operators.crossover.uniform, rate: 0.5}
algorithm/mutation/auto: {_target_: gaevo.operators.mutation.auto, scale: [0.5, 1.0], share: 0.25, sigma: [
      0.0001, 1.0]}
algorithm/mutation/difference: {_target_: gaevo.operators.mutation.difference, scale: [0.5, 1.0], share: 0.25,
    sigma: [0.0001, 1.0]}
algorithm/mutation/gaussian: {_target_: gaevo.operators.mutation.gaussian, sigma: 0.02, rate: 1.0}
algorithm/mutation/multiplicative: {_target_: gaevo.operators.mutation.multiplicative, sigma: 2.0, rate: 0.05}
algorithm/mutation/polynomial: {_target_: gaevo.operators.mutation.polynomial, eta: 20, rate: null}
algorithm/mutation/reset: {_target_: gaevo.operators.mutation.reset, rate: null, share: 1.0, span: [
      -1.0, 1.0], biases: true}
algorithm/mutation/self_adaptive: {_target_: gaevo.operators.mutation.self_adaptive, sigma: 0.1, tau: null}
algorithm/optimiser/adamw: {_target_: gaevo.operators.optimisers.adamw, learning_rate: 0.02, weight_decay: 0.0,
    beta1: 0.9, beta2: 0.999}
algorithm/optimiser/auto: {_target_: gaevo.operators.optimisers.auto, learning_rate: auto, weight_decay: 0.0,
  beta1: 0.9, beta2: 0.999}
algorithm/optimiser/clipup: {_target_: gaevo.operators.optimisers.clipup, learning_rate: 0.05, max_speed: null,
    momentum: 0.9}
algorithm/selection/rank: {_target_: gaevo.operators.selection.rank, pressure: 2.0}
algorithm/selection/roulette: {_target_: gaevo.operators.selection.roulette}
algorithm/selection/sus: {_target_: gaevo.operators.selection.sus}
algorithm/selection/tournament: {_target_: gaevo.operators.selection.tournament, size: 4}
algorithm/selection/truncation: {_target_: gaevo.operators.selection.truncation, share: 0.125}
init/auto: {_target_: gaevo.operators.initialisation.auto}
init/grid: {_target_: gaevo.operators.initialisation.grid, span: [-15.0, 15.0], step: 0.01}
init/normal: {_target_: gaevo.operators.initialisation.normal, sigma: 0.1}
init/uniform: {_target_: gaevo.operators.initialisation.uniform, span: [-1.0, 1.0]}
model/mlp: {_target_: gaevo.models.mlp.perceptron, hidden: [8, 8], activation: relu, output_activation: identity,
    bias: true}
model/recurrent: {_target_: gaevo.models.recurrent.Recurrent, hidden: [8], activation: tanh}
problem/adder: {_target_: gaevo.problems.adder.Adder, batch: 32, fitness: squared_error, scale: 99, edges: 0.2,
    own_cases: false}
problem/cartpole: {_target_: gaevo.problems.control.carts.CartPole, batch: 8, validation_episodes: 1000,
    test_episodes: 1000, velocities: true}
problem/custom: {_target_: gaevo.problems.custom.Custom, fitness: {_target_: my.fitness}, maximise: null,
    batched: true, genes: null, kind: real, bounds: null, inputs: null, outputs: null, noisy: null, repeats: 16}
problem/episodes: {_target_: gaevo.problems.control.episodes.Episodes, batch: 8, validation_episodes: 128,
    test_episodes: 512, environment: {_target_: my.Environment}}
problem/function: {_target_: gaevo.problems.function.Function, function: sphere, dimensions: 10, noise: 0.0}
problem/gym: {_target_: gaevo.problems.control.gym.Gym, batch: 2, validation_episodes: 32, test_episodes: 100,
    env: CartPole-v1, steps: null}
problem/mnist: {_target_: gaevo.problems.mnist.Mnist, path: /data/mnist, batch: 128, whitening: 0.4}
problem/perceptron: {_target_: gaevo.problems.perceptron.Perceptron}
problem/phrase: {_target_: gaevo.problems.phrase.Phrase, text: Endless forms most beautiful}
problem/swingup: {_target_: gaevo.problems.control.carts.SwingUp, batch: 16, validation_episodes: 1000,
    test_episodes: 2000, hard: false}
problem/table: {_target_: gaevo.problems.table.Table, path: null, data: null, target: null, task: null,
    ignore: [], numeric: [], categorical: [], extra: [], validation: 0.15, test: 0.2, time: null, group: null,
    split_seed: 0, missing: [], decimal: null, day_first: null, sheet: null, metric: null, maximise: null,
    batch: 64, smoothing: 0.1}
problem/tictactoe: {_target_: gaevo.problems.tictactoe.problem.TicTacToe, opponent: exact, batch: 256,
    loss_weight: 10, risk_weight: 15}
problem/tune: {_target_: gaevo.problems.tune.problem.Tune, path: null, data: null, target: null, task: null,
    ignore: [], numeric: [], categorical: [], extra: [], validation: 0.15, test: 0.2, time: null, group: null,
    split_seed: 0, missing: [], decimal: null, day_first: null, sheet: null, depth: [1, 3], width: [8,
      128], activation: [relu, tanh, gelu], learning_rate: [0.0003, 0.1], weight_decay: [0.0001, 1.0],
    dropout: [0.0, 0.5], select_columns: true, epochs: 20, max_steps: 2000, batch: 64, metric: null, maximise: null}
problem/xor: {_target_: gaevo.problems.xor.Xor}
algorithm/auto: {part: auto}
algorithm/portfolio: {part: portfolio, overlap: false}
algorithm/crossover/auto: {part: auto, rate: 0.5}
algorithm/crossover/order: {part: order}
algorithm/mutation/inversion: {part: inversion}
algorithm/mutation/rearrange: {part: rearrange, inversion: 2.0, swap: 1.0, insertion: 1.0}
algorithm/ars: {part: ars, optimiser: {part: sgd, learning_rate: 0.02}, sigma: 0.03, top: 0.5, half_life: null}
algorithm/optimiser/sgd: {part: sgd, learning_rate: 0.02}
init/zeros: {part: zeros}
problem/double_pole: {part: double_pole, velocities: true}
algorithm/neat: {part: neat, nodes: 32, add_node: 0.1, add_link: 0.5, sigma: 1.0, crossover_rate: 0.75, species: 5,
    remove_node: 0.1, remove_link: 0.3, parsimony: 0.0, survival: 0.2, stagnation: 15}
algorithm/map_elites: {part: map_elites, grid: null, baseline: null, parents: fresh, sigma: auto, line: 0.4}
algorithm/cma_mae: {part: cma_mae, grid: null, baseline: null, sigma: 0.5, emitters: auto, learning_rate: 0.01,
    diagonal: auto, restart_every: null}
problem/maze: {part: maze}
