# The textbook GA: parents from the better half, uniform crossover, Gaussian mutation, no elites.
defaults:
  - ga
  - override selection: better_half
  - override mutation: gaussian
  - _self_

crossover_rate: 1.0
elites: 0
