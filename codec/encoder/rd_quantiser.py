"""Rate-distortion quantisation of a parameter: the value with the least error plus bits."""

import math

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT
from codec.bitstream.range_coder import encode_zigzag, get_number_bits, get_symbol_bits
from smd.dsp.jit import Record, inlined_kernel, kernel


@kernel
def quantise_rd_symbol(
    tables: Record, cdf_index: int, count: int, target: float, error_bits: float
) -> int:
    """The symbol under `count` that is best for `target`, if a squared error of 1 costs
    `error_bits`."""
    best, best_cost = 0, np.inf
    for symbol in range(count):
        cost = error_bits * (target - symbol) ** 2 + get_symbol_bits(tables, cdf_index, symbol)
        if cost < best_cost:
            best, best_cost = symbol, cost
    return best


@inlined_kernel
def quantise_rd_signed(tables: Record, cdf_index: int, target: float, error_bits: float) -> int:
    """The best of 0 and the two integers around `target`, if a squared error of 1 costs
    `error_bits`."""
    below = math.floor(min(max(target, -150.0), 150.0))
    best, best_cost = 0, error_bits * target**2 + get_symbol_bits(tables, cdf_index, 0)
    for value in below, below + 1:
        bits = get_number_bits(tables, cdf_index, encode_zigzag(value))
        cost = error_bits * (target - value) ** 2 + bits
        best, best_cost = (value, cost) if cost < best_cost else (best, best_cost)
    return best


@kernel
def is_within_budget(coder: Record, trial: Record) -> bool:
    """Whether the symbols in `coder` fit `trial.max_bits`."""
    return bool(coder.cost <= COST_PER_BIT * trial.max_bits)
