"""The per-frame analysis record: the only input of both the discriminators and the core coder.

Frame k is samples 256 k to 256 k + 255 at 16 kHz, in +-1. Its record depends on nothing past the
128 samples that follow it.
"""

import numpy as np

RATE_HZ = 16_000
FRAME_SAMPLES = 256
LOOKAHEAD_SAMPLES = 128
SEGMENT_FRAMES = 4  # frames per decision, except in low-delay mode
SEGMENT_SAMPLES = SEGMENT_FRAMES * FRAME_SAMPLES
LP_ORDER = 16
PRE_EMPHASIS = 0.72
SPECTRUM_BINS = 256
BIN_HZ = RATE_HZ / 2 / SPECTRUM_BINS
VISIBLE_SAMPLES = FRAME_SAMPLES + LOOKAHEAD_SAMPLES
# Version 1 assumes that the input's DC offset is 0. Version 2 estimates and removes it.
FIRST_ANALYSIS, NEWEST_ANALYSIS = 1, 2

FRAME = np.dtype(
    [
        # The frame and its look-ahead with DC removed; then filtered by 1 - PRE_EMPHASIS z^-1.
        ("samples", np.float32, VISIBLE_SAMPLES),
        ("emphasised", np.float32, VISIBLE_SAMPLES),
        # From the last 512 emphasised samples, windowed. White noise of variance v has v in each
        # bin of `power` (bin k lies at k * BIN_HZ) and in `lp_error`.
        ("power", np.float32, SPECTRUM_BINS),
        ("lsf", np.float32, LP_ORDER),  # radians
        ("lpc", np.float32, LP_ORDER + 1),
        ("lp_error", np.float32),
        # Open-loop pitch of the frame's two halves and of the look-ahead.
        ("pitch_lag", np.float32, 3),  # samples, 32 to 318, with a fraction
        ("pitch_correlation", np.float32, 3),  # normalised, 0 to 1
        ("ltp_gain", np.float32, 3),
        ("level_db", np.float32),  # mean square of the frame, relative to 1; at least -120
        ("tilt_db", np.float32),  # mean `power` at 100-1270 Hz over that at 4400-6400 Hz
        ("zero_crossings", np.float32),  # negative-going, in the emphasised frame
        # The DC offset that `emphasised` retains for the coder early in a stream, at the first and
        # the last of its newest 256 samples. It decays to 0, and the measurements exclude it.
        ("offset", np.float32, 2),
    ],
    align=True,
)
