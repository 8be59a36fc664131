# Reverse a stretch, swap two genes or move one, with these odds.
_target_: gaevo.operators.mutation.rearrange
inversion: 2.0
swap: 1.0
insertion: 1.0
