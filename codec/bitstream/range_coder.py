"""A range coder in 64-bit integers, with the same functions for writing and reading.

`value = code_symbol(coder, tables, cdf_index, value)` writes `value`, or ignores it and reads one,
so each syntax element is implemented once. Writing only queues the symbol and accumulates its cost,
which makes a trial encoding cheap; `finish_writing` turns the selected queue into bytes.
"""

import numpy as np

from codec.bitstream.accounting import CATEGORY_COUNT, COST_PER_BIT
from codec.bitstream.core_cdfs import SYMBOL_COUNT
from codec.bitstream.framing import CHECKSUM_BITS, CHECKSUM_MODULUS, MAX_PACKET_BYTES
from smd.dsp.jit import Bytes, Record, inlined_kernel, kernel
from smd.dsp.memory import copy_array

PROBABILITY_BITS = 15
_WINDOW_BITS = 48
_RENORMALISE_BELOW = 1 << (_WINDOW_BITS - 16)
RAW_BITS_INDEX = 0xFFFF  # replaces the CDF index of raw bits in the symbol queue
_MAX_SYMBOLS = 16384  # a power of two; more symbols would not fit in a packet

# A number is coded as a prefix symbol, which selects a range, and raw suffix bits for its offset in
# that range.
_SUFFIX_BITS = np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 6, 8, 15])
_PREFIX_STARTS = np.concatenate([[0], np.cumsum(2**_SUFFIX_BITS)])
MAX_NUMBER = int(_PREFIX_STARTS[-1]) - 1

CODER = np.dtype(
    [
        ("is_reading", np.bool_),
        ("has_checksum", np.bool_),
        ("category", np.int64),  # the bit category of the symbols being coded
        ("cost", np.int64),
        ("costs", np.int64, CATEGORY_COUNT),
        ("counted_cost", np.int64),  # the part of `cost` that is already in `costs`
        ("count", np.int64),  # symbols queued, or bytes read
        ("size", np.int64),
        ("range", np.int64),
        ("offset", np.int64),
        # Each symbol's interval start and width, then its CDF index, which training reads.
        ("symbols", np.uint16, (_MAX_SYMBOLS, 3)),
        ("data", np.uint8, MAX_PACKET_BYTES + 8),
    ],
    align=True,
)


@kernel
def start_writing(coder: Record) -> None:
    coder.is_reading = coder.has_checksum = False
    coder.category = coder.cost = coder.counted_cost = coder.count = 0
    for category in range(CATEGORY_COUNT):
        coder.costs[category] = 0


@kernel
def set_bit_category(coder: Record, category: int) -> None:
    """Add the cost since the last call to the current category, then switch to `category`."""
    coder.costs[coder.category] += coder.cost - coder.counted_cost
    coder.category, coder.counted_cost = category, coder.cost


@kernel
def _narrow_interval(coder: Record, start: int, width: int) -> None:
    """Select the subinterval at `start` of size `width`, and renormalise by 16 bits if needed."""
    coder.offset -= start
    coder.range = width
    if width < _RENORMALISE_BELOW:
        position = np.uint64(min(coder.count, coder.size))  # bytes past the end read as zero
        word = np.int64(coder.data[position]) << 8 | np.int64(coder.data[position + np.uint64(1)])
        coder.offset = coder.offset << 16 | word
        coder.range = width << 16
        coder.count += 2


@kernel
def start_reading(coder: Record, packet: Bytes) -> None:
    start_writing(coder)
    coder.is_reading = True
    coder.size = min(len(packet), MAX_PACKET_BYTES)
    copy_array(coder.data, packet[: coder.size])
    coder.data[coder.size] = coder.data[coder.size + 1] = 0
    coder.offset, coder.range = 0, 1
    for _ in range(_WINDOW_BITS // 16):
        _narrow_interval(coder, 0, 1)
    coder.range = 1 << _WINDOW_BITS


@kernel
def _queue_symbol(coder: Record, start: int, width: int, cdf_index: int) -> None:
    entry = coder.symbols[coder.count & (_MAX_SYMBOLS - 1)]
    entry[0], entry[1], entry[2] = start, width, cdf_index
    coder.count += 1


@inlined_kernel
def code_symbol(coder: Record, tables: Record, cdf_index: int, symbol: int) -> int:
    """Write or read a `symbol` from 0 to 15 with the CDF at `cdf_index`, and return it."""
    cdf = np.uint64(cdf_index)
    if coder.is_reading:
        unit, symbol = coder.range >> PROBABILITY_BITS, 0
        low, high = 0, unit * tables.cdfs[cdf, 1]
        while high <= coder.offset and symbol < SYMBOL_COUNT - 1:
            symbol += 1
            low, high = high, unit * tables.cdfs[cdf, symbol + 1]
        _narrow_interval(coder, low, high - low)
    else:
        start = tables.cdfs[cdf, np.uint64(symbol)]
        _queue_symbol(coder, start, tables.cdfs[cdf, np.uint64(symbol + 1)] - start, cdf_index)
    coder.cost += tables.costs[cdf, symbol & (SYMBOL_COUNT - 1)]
    return symbol


@kernel
def code_bits(coder: Record, count: int, value: int) -> int:
    """Write or read `value` as `count` raw bits, 15 at most, and return it."""
    width = 1 << (PROBABILITY_BITS - count)
    if coder.is_reading:
        unit = (coder.range >> PROBABILITY_BITS) * width
        value = int(coder.offset >= unit) if count == 1 else coder.offset // unit % (1 << count)
        _narrow_interval(coder, value * unit, unit)
    else:
        _queue_symbol(coder, value * width, width, RAW_BITS_INDEX)
    coder.cost += count * COST_PER_BIT
    return value


@kernel
def code_sign(coder: Record, magnitude: int, value: int) -> int:
    """Write the sign of `value` or read a sign, and return `magnitude` with it.

    A `magnitude` of 0 has no sign bit. Writing handles that without a branch, which would be
    unpredictable.
    """
    is_negative, has_sign = int(value < 0), int(magnitude > 0)
    if coder.is_reading:
        is_negative = code_bits(coder, 1, 0) if has_sign else 0
    else:
        half = 1 << (PROBABILITY_BITS - 1)
        _queue_symbol(coder, is_negative * half, half, RAW_BITS_INDEX)
        coder.count -= 1 - has_sign
        coder.cost += has_sign * COST_PER_BIT
    return magnitude * (1 - 2 * is_negative)


@kernel
def get_prefix_symbol(number: int) -> int:
    symbol = min(number, 8)
    while symbol >= 8 and number >= _PREFIX_STARTS[symbol + 1]:
        symbol += 1
    return symbol


@inlined_kernel
def code_number(coder: Record, tables: Record, cdf_index: int, number: int) -> int:
    """Write or read a `number` from 0 to MAX_NUMBER, and return it."""
    symbol = code_symbol(
        coder, tables, cdf_index, 0 if coder.is_reading else get_prefix_symbol(number)
    )
    if symbol < 8:
        return symbol
    start = int(_PREFIX_STARTS[symbol])
    return start + code_bits(coder, _SUFFIX_BITS[symbol], number - start)


@kernel
def encode_zigzag(value: int) -> int:
    """Map 0, 1, -1, 2, -2 ... to 0, 1, 2, 3, 4 ..."""
    return 2 * abs(value) - (value > 0)


@kernel
def decode_zigzag(number: int) -> int:
    """The inverse of `encode_zigzag`."""
    return (number + 1) // 2 if number % 2 else -number // 2


@kernel
def code_signed(coder: Record, tables: Record, cdf_index: int, value: int) -> int:
    return decode_zigzag(code_number(coder, tables, cdf_index, encode_zigzag(value)))


@kernel
def get_symbol_bits(tables: Record, cdf_index: int, symbol: int) -> float:
    return float(tables.costs[cdf_index, symbol] / COST_PER_BIT)


@kernel
def get_number_bits(tables: Record, cdf_index: int, number: int) -> float:
    symbol = get_prefix_symbol(number)
    return get_symbol_bits(tables, cdf_index, symbol) + int(_SUFFIX_BITS[symbol])


@kernel
def get_written_bytes(coder: Record) -> int:
    """A packet size that holds the queued symbols, given that their costs are rounded up."""
    return int(max(1, -(-coder.cost // (8 * COST_PER_BIT))))


@kernel
def append_uncounted_symbols(coder: Record, other: Record) -> None:
    """Append the queue of `other` without adding its cost to any category."""
    copy_array(coder.symbols[coder.count :], other.symbols[: other.count])
    coder.count += other.count
    coder.cost += other.cost


@kernel
def append_symbols(coder: Record, other: Record) -> None:
    """Append the queue and the category costs of `other`. Both coders must have just called
    `set_bit_category`."""
    append_uncounted_symbols(coder, other)
    coder.counted_cost = coder.cost
    for category in range(CATEGORY_COUNT):
        coder.costs[category] += other.costs[category]


@kernel
def _emit_word(data: Bytes, count: int, low: int) -> int:
    """Write the top 16 bits of `low` at data[count], propagate the carry, and return the other bits
    shifted up."""
    data[count], data[count + 1] = low >> (_WINDOW_BITS - 8), low >> (_WINDOW_BITS - 16)
    carry = low >> _WINDOW_BITS
    while carry:
        count -= 1
        carry += data[count]
        data[count] = carry
        carry >>= 8
    return (low & (_RENORMALISE_BELOW - 1)) << 16


@kernel
def _compute_final_offset(low: int, width: int) -> int:
    """The distance to the value with the most trailing zero bits in [low, low + width)."""
    step = 1 << _WINDOW_BITS
    while -low % step >= width:
        step >>= 1
    return -low % step


@kernel
def _compute_remainder(packet: Bytes) -> int:
    remainder = 0
    for byte in packet:
        remainder = (256 * remainder + int(byte)) % CHECKSUM_MODULUS
    return remainder


@kernel
def reserve_checksum(coder: Record) -> None:
    """Widen the final interval to at least `CHECKSUM_MODULUS` packets that all parse alike."""
    coder.has_checksum = True
    coder.cost += CHECKSUM_BITS * COST_PER_BIT


@kernel
def _add_checksum(packet: Bytes) -> None:
    """Increase `packet`, as a big-endian integer, to the next one with the remainder 1."""
    carry = (1 - _compute_remainder(packet)) % CHECKSUM_MODULUS
    for n in range(len(packet) - 1, -1, -1):
        carry += packet[n]
        packet[n], carry = carry & 0xFF, carry >> 8


@kernel
def finish_writing(coder: Record, packet: Bytes) -> None:
    """Encode the queued symbols into `packet`, of at least `get_written_bytes`, and pad it."""
    low, width, count = 0, 1 << _WINDOW_BITS, 0
    for n in range(min(coder.count, _MAX_SYMBOLS)):
        unit = width >> PROBABILITY_BITS
        low, width = low + unit * coder.symbols[n, 0], unit * coder.symbols[n, 1]
        if width < _RENORMALISE_BELOW:
            low, width, count = _emit_word(coder.data, count, low), width << 16, count + 2
    if coder.has_checksum:  # start from the first packet of this size in the interval
        low += -low % (1 << max(_WINDOW_BITS - 8 * max(len(packet) - count, 0), 0))
    else:
        low += _compute_final_offset(low, width)
    for _ in range(_WINDOW_BITS // 16):
        low, count = _emit_word(coder.data, count, low), count + 2
    for n in range(len(packet)):
        packet[n] = coder.data[n] if n < count else 0
    if coder.has_checksum:
        _add_checksum(packet)


@kernel
def has_valid_checksum(coder: Record) -> bool:
    """After the last symbol is read: whether the packet ends as after `reserve_checksum`."""
    if coder.cost + CHECKSUM_BITS * COST_PER_BIT > 8 * coder.size * COST_PER_BIT:
        return False
    last_byte_weight = 1 << 8 * max(coder.count - coder.size, 0)
    is_at_start = coder.offset < CHECKSUM_MODULUS * last_byte_weight
    return bool(is_at_start and _compute_remainder(coder.data[: coder.size]) == 1)


@kernel
def is_terminated(coder: Record) -> bool:
    """After the last symbol is read: whether the packet ends as one without a checksum does."""
    window = 0
    for n in range(coder.count - _WINDOW_BITS // 8, coder.count):
        window = window << 8 | (int(coder.data[n]) if n < coder.size else 0)
    for n in range(coder.count, coder.size):
        if coder.data[n]:
            return False
    expected_offset = _compute_final_offset(window - coder.offset, coder.range)
    return bool(get_written_bytes(coder) <= coder.size and coder.offset == expected_offset)
