"""The core decoder's state. The encoder maintains the same record by running the same code."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from smd.dsp.records import make_record_dtype
from smd.inputs import LP_ORDER, SEGMENT_FRAMES, SEGMENT_SAMPLES

HISTORY_SAMPLES = 512  # the packet's first sample lies at this index of each signal buffer
MAX_OVERLAP = SEGMENT_SAMPLES // 2
BUFFER_SAMPLES = HISTORY_SAMPLES + SEGMENT_SAMPLES + MAX_OVERLAP
FILL_BAND_COUNT = 8
MAX_SUBFRAMES = SEGMENT_SAMPLES // SUBFRAME_SAMPLES
HISTORY_SUBFRAMES = 3

_PACKET = make_record_dtype(
    ("mode", np.int64),
    ("packet_type", np.int64),
    ("is_key", np.bool_),
    ("switched", np.bool_),
    ("is_reset", np.bool_),  # no usable history: after a switch or CNG, or first in the stream
)
_ACELP = make_record_dtype(
    ("excitation", np.float32, BUFFER_SAMPLES),
    # The latest subframe's indices, or -1 where a packet must not be predicted from them.
    ("lag_index", np.int64),
    ("pitch_gain_index", np.int64),
    ("density", np.int64),
    ("pulse_count", np.int64),
    ("pulse_gain_index", np.int64),
    ("dither_seed", np.int64),
    ("pitch_error_gain", np.float32),  # see `update_pitch_error_gain`
    ("ltp_scale", np.float32),  # scales the long-term prediction from the previous packet
    ("is_damped", np.bool_),  # this packet's LP filters have strong bandwidth expansion
)
_POSTFILTER = make_record_dtype(  # per subframe, the last few of the previous packet first
    ("band_energies", np.float32, (HISTORY_SUBFRAMES + MAX_SUBFRAMES, 16)),
    ("residual_energies", np.float32, HISTORY_SUBFRAMES + MAX_SUBFRAMES),
)
_MDCT = make_record_dtype(  # of the latest block
    ("magnitudes", np.int32, SEGMENT_SAMPLES + 16),
    # In eighths of a step, at a resolution of 1024 bins: its magnitudes, and their running mean
    # over blocks.
    ("previous_magnitudes_q3", np.int16, SEGMENT_SAMPLES),
    ("mean_magnitudes_q3", np.int16, SEGMENT_SAMPLES),
    ("log_steps", np.int32, 64),
    ("log_levels", np.int32, 64),
    ("history_blocks", np.int64),
    ("fill_levels", np.int32, FILL_BAND_COUNT),
    ("block_size", np.int64),
    ("block_gain", np.int64),
    ("block_level", np.int64),
    ("overlap", np.int64),
)
_PLC = make_record_dtype(
    ("is_synchronised", np.bool_),  # no packet was lost since the last key packet
    ("has_concealed_lsfs", np.bool_),  # an independent packet directly after a loss
    ("damping_samples_left", np.int64),  # ACELP damps its filters for this long after a loss
    ("limiter_samples_left", np.int64),  # and the output is limited for this long
    ("last_good_peak", np.float32),  # of the output, decaying
    ("innovation_peak", np.float32),  # output peak due to this packet's innovation alone
)

CORE_STATE = make_record_dtype(
    # Both modes share these. The output is the de-emphasised sum of the first two. `synthesis`
    # approximates the input, and is all that the searches and the adaptive codebook see;
    # `enhancement` is noise filling and post-filtering. Past the packet's end they hold the MDCT's
    # aliased overlap.
    ("synthesis", np.float32, BUFFER_SAMPLES),
    ("enhancement", np.float32, BUFFER_SAMPLES),
    # The previous packet's last set, then one per frame.
    ("lsfs", np.int32, (1 + SEGMENT_FRAMES, LP_ORDER)),
    ("frame_count", np.int64),  # per packet
    ("packet_type_cdf", np.int64),
    ("seed", np.int64),
    ("cng_level", np.float32),  # RMS of the comfort noise's excitation
    ("last_output", np.float32),
    ("packet", _PACKET),
    ("acelp", _ACELP),
    ("postfilter", _POSTFILTER),
    ("mdct", _MDCT),
    ("plc", _PLC),
)
