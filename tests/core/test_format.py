"""The tables and constants of a stream format must never change. The golden streams cover its
floating-point code."""

import hashlib

import numpy as np
import pytest
from format_constants import FORMAT_CONSTANTS

from codec.bitstream import call_cdfs, range_coder
from codec.core import packet_types
from codec.core.stored_tables import FORMAT_1_TABLES, FORMAT_2_TABLES, LAYER_TABLES
from codec.training.design import build_design_tables
from codec.training.formulas import compute_formula_tables, compute_symbol_costs


def compute_digest(arrays):
    sha256 = hashlib.sha256()
    for array in arrays:
        sha256.update(repr(np.shape(array)).encode() + np.asarray(array, "<f8").tobytes())
    return sha256.hexdigest()[:16]


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (FORMAT_1_TABLES, "bc3ef996906677f8"),
        (FORMAT_2_TABLES, "79e20153acfe475a"),
        (LAYER_TABLES, "c80c6ae1e4d9923f"),
    ],
    ids=["format 1", "format 2", "layers"],
)
def test_stored_tables_are_frozen(tables, expected):
    assert compute_digest(tables[name] for name in sorted(tables)) == expected


def test_format_constants_are_frozen():
    """The digests are sorted, so the order of FORMAT_CONSTANTS does not matter."""
    digests = sorted(compute_digest([value]) for value in FORMAT_CONSTANTS)
    assert hashlib.sha256("".join(digests).encode()).hexdigest()[:16] == "8675afd1cb87e3ae"


def test_packet_type_values_are_frozen():
    assert (packet_types.PREDICTED, packet_types.KEY, packet_types.NO_DATA) == (0, 2, 4)
    assert (
        packet_types.CNG,
        packet_types.SID,
        packet_types.INDEPENDENT,
        packet_types.INDEPENDENT_FEC,
    ) == (6, 8, 10, 12)


def test_frequencies_sum_to_one_and_match_costs():
    calls = {"frequencies": call_cdfs.FREQUENCIES, "costs": call_cdfs.COSTS}
    for tables in FORMAT_1_TABLES, FORMAT_2_TABLES, LAYER_TABLES, calls:
        assert set(tables["frequencies"].sum(axis=1)) == {2**range_coder.PROBABILITY_BITS}
        np.testing.assert_array_equal(tables["costs"], compute_symbol_costs(tables["frequencies"]))


def test_formulas_reproduce_stored_tables():
    for name, table in compute_formula_tables().items():
        np.testing.assert_array_equal(table, FORMAT_1_TABLES[name], name)
    for name, table in build_design_tables().items():
        np.testing.assert_allclose(table, FORMAT_2_TABLES[name], rtol=1e-6, err_msg=name)
