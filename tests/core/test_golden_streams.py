"""Both stream formats are frozen: every later version must decode these files as this one does.

The short streams of format 1 code `read_programme(4.6, 5.4)` at 13.2 kbit/s, with the decider
and options in their names. stream1-decoded.npz has every seventh decoded sample and each packet's
bits by field.
"""

from itertools import product

import golden_cases
import numpy as np
import pytest
from support import GOLDEN, measure_snr_db, read_programme

import codec
from codec.bitstream.accounting import BIT_FIELDS

FORMAT_2_FIELDS = "stereo_bits", "high_band_bits", "redundancy_bits"
FORMAT_1_FIELDS = [field for field in BIT_FIELDS if field not in FORMAT_2_FIELDS]
FORMAT_1_NAMES = [
    "-".join(each) for each in product(("acelp", "mdct", "both"), ("64ms", "16ms"), ("vbr", "cbr"))
]
LONG_FORMAT_1_NAMES = [
    "long-32k-16ms-vbr-16000",
    "long-32k-64ms-cbr-44100",
    "long-32k-64ms-vbr-16000",
    "long-8k-16ms-cbr-16000",
    "long-8k-16ms-vbr-44100",
    "long-8k-64ms-vbr-16000",
]


@pytest.mark.parametrize("name", FORMAT_1_NAMES)
def test_format_1_stream_matches_reference(name):
    data = (GOLDEN / f"stream1-{name}.smc").read_bytes()
    samples, rate = codec.decode(data)
    assert (len(samples), rate) == (12_800, 16_000)
    assert measure_snr_db(read_programme(4.6, 5.4), samples) > 6
    log = codec.info(data)[1]
    with np.load(GOLDEN / "stream1-decoded.npz") as expected:
        np.testing.assert_array_equal(
            [log[field] for field in FORMAT_1_FIELDS], expected[f"{name}-bits"]
        )
        assert measure_snr_db(expected[name], samples[::7]) > 70  # CPUs round differently


@pytest.mark.parametrize("name", LONG_FORMAT_1_NAMES)
def test_long_format_1_stream_matches_reference(name):
    """Speech, music, silence, a low tone, clicks, a sweep and noise, with forced switches."""
    samples, rate = codec.decode((GOLDEN / f"stream1-{name}.smc").read_bytes())
    assert len(samples) == round(7.5625 * rate)
    with np.load(GOLDEN / "stream1-long-decoded.npz") as expected:
        every_61st = expected[name]
    assert (
        measure_snr_db(every_61st.astype(float), 32767 * samples[::61]) > 68
    )  # 72 without fused products


@pytest.mark.parametrize("name", golden_cases.STREAMS)
def test_format_2_stream_matches_reference_in_full_with_loss_and_after_seek(name):
    decoded = golden_cases.decode_golden_stream(name)
    with np.load(golden_cases.EXPECTED) as expected:
        np.testing.assert_array_equal(decoded.pop("bits"), expected[f"{name}-bits"])
        for variant, samples in decoded.items():
            # Rounding can change a decision in the PLC.
            min_snr_db = 40 if variant == "lossy" else 80
            assert measure_snr_db(expected[f"{name}-{variant}"], samples) > min_snr_db, variant
    assert measure_snr_db(decoded["whole"], decoded["lossy"]) < 30
    assert codec.probe((GOLDEN / f"stream2-{name}.smc").read_bytes()).tags == {"title": name}


@pytest.mark.parametrize("layers", golden_cases.CALLS)
def test_format_2_call_matches_reference(layers):
    with np.load(golden_cases.EXPECTED) as expected:
        assert (
            measure_snr_db(expected[f"call-{layers}"], golden_cases.decode_golden_call(layers)) > 65
        )
