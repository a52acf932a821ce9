"""Exports the per-frame analysis and the Fuchs and El-Maleh features as named columns."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.frames import Analyser
from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import validate_arguments
from codec.api.streaming import split_input, split_into_blocks
from codec.io.rows import build_records, concatenate_records
from codec.limits import check_rate
from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME
from smd.dsp.jit import Bytes, Floats, Records
from smd.el_maleh import features as el_maleh
from smd.fuchs import features as fuchs
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, RATE_HZ

type Columns = dict[str, np.ndarray]


def _make_numbered_columns(name: str, values: Floats, first_index: int = 1) -> Columns:
    return {f"{name}_{index}": column for index, column in enumerate(values.T, first_index)}


def _convert_to_db(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-12)), np.float32)


def _expand_to_all_frames(rows: Floats, frame_types: Bytes) -> Floats:
    """Return one row per frame: `rows` for the scored frames, and NaN for the others."""
    expanded = np.full((len(frame_types), rows.shape[1]), np.nan, np.float32)
    expanded[frame_types == SCORED_FRAME] = rows
    return expanded


def _make_analysis_columns(frames: Records) -> Columns:
    columns = {name: frames[name] for name in ("level_db", "tilt_db", "zero_crossings")}
    for name in ("pitch_lag", "pitch_correlation", "ltp_gain", "lsf"):
        columns |= _make_numbered_columns(name, frames[name])
    columns |= _make_numbered_columns("lpc", frames["lpc"][:, 1:])
    return columns | {"lp_error_db": _convert_to_db(frames["lp_error"])}


def _make_fuchs_columns(rows: Floats) -> Columns:
    return _make_numbered_columns("fuchs_plp", rows[:, : fuchs.VOICING]) | {
        "fuchs_voicing": rows[:, fuchs.VOICING],
        "fuchs_log_variance": rows[:, fuchs.VARIANCE],
        "fuchs_merit": rows[:, fuchs.MERIT],
    }


def _make_el_maleh_columns(rows: Floats) -> Columns:
    return {
        **_make_numbered_columns("el_maleh_lsf", rows[:, el_maleh.LSF : el_maleh.ZCR]),
        **_make_numbered_columns("el_maleh_dlsf", rows[:, el_maleh.DLSF : el_maleh.HOC]),
        **_make_numbered_columns("el_maleh_hoc", rows[:, el_maleh.HOC : el_maleh.LSF]),
        "el_maleh_lp_zcr": rows[:, el_maleh.ZCR],
    }


def _preprocess_and_pad(
    blocks: Iterable[np.ndarray], rate_hz: int, analyser: Analyser
) -> Iterator[Floats]:
    """Yield `blocks` as 16 kHz mono, then padding to complete the last frame and its look-ahead."""
    preprocessor, sample_count = Preprocessor(rate_hz), 0
    for block in blocks:
        mono = preprocessor.push(block)
        sample_count += len(mono)
        yield from split_into_blocks(mono)
    remaining = preprocessor.flush()
    sample_count += len(remaining)
    padding = analyser.ending(
        sample_count, -sample_count % FRAME_SAMPLES + LOOKAHEAD_SAMPLES, preprocessor.tail
    )
    yield np.concatenate([remaining, padding])


def extract_feature_blocks(
    blocks: Iterable[np.ndarray], rate_hz: int, *, spectrum: bool = False
) -> Iterator[Records]:
    """Yield the rows of `features` for `blocks` of input samples at `rate_hz`."""
    analyser, frame_count = Analyser(), 0
    fuchs_extractor, el_maleh_extractor = fuchs.FuchsFeatures(), el_maleh.ElMalehFeatures()
    for mono in _preprocess_and_pad(blocks, rate_hz, analyser):
        frames = analyser.push(mono)
        rows, frame_types = fuchs_extractor.push(frames)
        columns: Columns = {
            "time_s": np.arange(frame_count, frame_count + len(frames)) * FRAME_SAMPLES / RATE_HZ,
            "active": frame_types != INACTIVE_FRAME,
            **_make_analysis_columns(frames),
            **_make_fuchs_columns(_expand_to_all_frames(rows, frame_types)),
            **_make_el_maleh_columns(_expand_to_all_frames(*el_maleh_extractor.push(frames))),
        }
        if spectrum:
            columns |= _make_numbered_columns(
                "power_db", _convert_to_db(frames["power"]), first_index=0
            )
        frame_count += len(frames)
        yield build_records(columns)


@validate_arguments()
def features(samples: ArrayLike, rate: int, *, spectrum: bool = False) -> Records:
    """Return a structured array with one row per 16 ms: the analysis and the classifiers' features.

    A classifier's columns are NaN in the frames that it skips. `spectrum` adds the 256 bins of the
    power spectrum.
    """
    blocks = extract_feature_blocks(split_input(samples), check_rate(rate), spectrum=spectrum)
    return concatenate_records([*blocks])
