"""Which steps to try along a line. They come in pairs, so that a second worker is never idle.

`tries` `[count, 2]` has the length and the gain of each step so far, and `slope` is the gain's at a length of 0.
"""

import numpy as np

CLOSE_ENOUGH = 0.2  # A line is left once its parabola promises no more than this share of the gain so far.
MOST_TRIES, MOST_MISSES = 10, 6
FURTHER = 2.5


def first_lengths(has_corner: bool) -> np.ndarray:
    """The model's own step, and another. Beyond a corner, where a constraint binds, there is nothing to gain."""
    return np.array([1, 1 / 3 if has_corner else FURTHER])


def next_lengths(tries: np.ndarray, slope: float, has_corner: bool, is_scaled: bool) -> np.ndarray:
    """By a parabola through what is known; or none. Until the model `is_scaled`, its step may be far too long."""
    lengths, gains = tries.T
    length, gain = tries[gains.argmax()]
    if gain <= 0 and len(tries) < (MOST_MISSES if is_scaled else MOST_TRIES):
        length, gain = tries[lengths.argmin()]
        peak = np.nan_to_num(slope * length**2 / 2 / (slope * length - gain))
        return np.clip(peak, length / 10, length / 2) * np.array([1, 1 / 4])
    if gain <= 0 or has_corner or len(tries) >= MOST_TRIES:
        return np.empty(0)
    lengths, gains = np.append(lengths, 0), np.append(gains, 0)
    near = np.argsort(abs(lengths - length), kind="stable")[:3]
    (a, b, c), (u, v, w) = lengths[near], gains[near]
    bend = ((v - u) / (b - a) - (w - v) / (c - b)) / (c - a)
    slope = (v - u) / (b - a) + bend * (a + b)
    peak = np.clip(slope / 2 / bend, length / 10, 10 * length) if bend > 0 else 4 * length
    promise = slope * (peak - length) - bend * (peak**2 - length**2)
    if not (promise > CLOSE_ENOUGH * gain and abs(lengths - peak).min() > length / 20):
        return np.empty(0)
    return np.array([peak, FURTHER * peak if peak > lengths.max() else (peak + length) / 2])
