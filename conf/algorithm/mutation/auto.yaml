# Reset where every gene is discrete, difference elsewhere.
defaults: [difference, _self_]
_target_: gaevo.operators.mutation.auto
