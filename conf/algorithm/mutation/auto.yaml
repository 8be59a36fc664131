# Rearrange for a permutation, reset where every gene is discrete, difference elsewhere.
defaults:
  - difference
  - _self_
  - optional /tuned/mutation@_global_: ${problem}_${algorithm}
_target_: gaevo.operators.mutation.auto
