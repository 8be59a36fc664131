# @package _global_
# A tic-tac-toe player that never loses, from the rules and outcomes alone.
defaults:
  - override /model: mlp
  - override /algorithm: pgpe

problem:
  _target_: gaevo.problems.tictactoe.problem.TicTacToe
  opponent: exact  # exact: the expectation against random moves; sampled: games against them; self: past leaders
  batch: 256       # games a generation, unless the opponent is exact
  loss_weight: 10  # what a loss costs, where a win gains 1
  risk_weight: 15  # exact only: the cost of the share of all positions from which its own play can lose

stop_at: 0.95  # No line is lost, and it beats random moves 95% of the time as X, and 80% as O.
default_generations: 20000
validate_every: 10  # Self-play takes its rivals from each validation.
