# OpenAI's evolution strategy: PGPE with a fixed step size.
defaults: [pgpe, _self_]
sigma: 0.05
sigma_rate: 0.0
