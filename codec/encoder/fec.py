"""Protection against packet loss: independent packets, and in-band forward error correction (FEC).

The FEC payload is the previous packet's core, encoded again at a higher NMR.
`python -m codec.training.protection` prints the scores that these constants were read from.
"""

import math

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT
from codec.bitstream.framing import ACELP
from codec.core.packet_types import CNG, INDEPENDENT, INDEPENDENT_FEC, KEY, PREDICTED, SID
from codec.encoder.rate_control.overshoot import measure_overshoot
from codec.encoder.rate_control.rate_loop import NMR_PER_HALVING
from codec.encoder.trial import FEC_SLOT, RESULT_SLOT, TRIAL_PARAMS, encode_trial, get_budget_ratio
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.records import make_record_dtype

NO_FEC = math.inf
# Indices into LTP_SCALES. Where bits allow, a packet without FEC predicts less from the previous
# one. An FEC payload mostly follows a packet that arrived.
_FEC_LTP_SCALE, _DEFAULT_LTP_SCALE, _ROBUST_LTP_SCALE = range(3)
_MIN_ROBUST_KBPS = 15.0
_MAX_FEC_FRACTION = 0.42  # of the budget of the packet that carries it
_MAX_FEC_TRIALS = 3
# By mode: the loss from which FEC pays at these rates per channel, and its offset to log2 NMR.
_CHANNEL_KBPS = (9.6, 13.2, 16.4, 24.4, 48)
_MIN_LOSSES = ((0.5, 0.1, 0.04, 0.008, 0.003), (0.5, 0.3, 0.2, 0.08, 0.02))
_NMR_OFFSETS = (2.2, 3.0)

FEC_STATE = make_record_dtype(
    ("trial", TRIAL_PARAMS),  # of the FEC payload
    ("is_independent", np.bool_),  # every packet is
    ("ltp_scale_index", np.int64),  # of the primary payload
    ("nmr_offsets", np.float64, 2),  # by mode, or NO_FEC
    ("max_bits", np.int64),  # for the FEC payload
    ("has_payload", np.bool_),  # in the coder at FEC_SLOT
)


def configure_fec(fec: Record, expected_loss: float, channel_kbps: float, has_toc: bool) -> None:
    """`expected_loss` is a fraction. Bare packets (`has_toc`) are independent whatever it is."""
    fec["is_independent"] = has_toc or expected_loss > 0
    for mode, min_losses in enumerate(_MIN_LOSSES):
        is_worthwhile = expected_loss >= np.interp(channel_kbps, _CHANNEL_KBPS, min_losses)
        fec["nmr_offsets"][mode] = _NMR_OFFSETS[mode] if is_worthwhile else NO_FEC
    is_robust = fec["nmr_offsets"][ACELP] == NO_FEC and channel_kbps >= _MIN_ROBUST_KBPS
    fec["ltp_scale_index"] = _ROBUST_LTP_SCALE if is_robust else _DEFAULT_LTP_SCALE
    trial = fec["trial"]
    trial["packet_type"], trial["ltp_scale_index"] = INDEPENDENT, _FEC_LTP_SCALE
    trial["lambda_scale"] = 1.0


@kernel
def estimate_fec_size_factor(fec: Record, mode: int) -> float:
    """About how many times larger FEC makes a packet of `mode`."""
    return float(1 + 2 ** (-fec.nmr_offsets[mode] / NMR_PER_HALVING))


@kernel
def select_packet_type(core: Record, fec_coder: Record) -> None:
    """Set the type in `core.trial`, and take the previous packet's FEC payload off its budget."""
    fec, trial, fec_bits = core.fec, core.trial, -(-fec_coder.cost // COST_PER_BIT)
    trial.ltp_scale_index, fec.max_bits = fec.ltp_scale_index, _MAX_FEC_FRACTION * trial.max_bits
    if core.input.vad.is_cng:
        needs_sid = fec.is_independent and not core.config.has_dtx
        trial.packet_type = CNG if core.cng.is_held and not needs_sid else SID
    elif not fec.is_independent:
        trial.packet_type = KEY if core.input.is_key else PREDICTED
    elif fec.has_payload and fec_bits <= fec.max_bits:
        trial.packet_type, trial.max_bits = INDEPENDENT_FEC, trial.max_bits - fec_bits
    else:
        trial.packet_type = INDEPENDENT


@kernel
def encode_fec(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    frames: Records,
    log_record: Record,
) -> None:
    """Encode the packet of `log_record` again into FEC_SLOT, for the next packet to carry."""
    fec, trial, mode = core.fec, core.fec.trial, log_record.mode
    fec.has_payload, log2_nmr = False, log_record.coarseness + fec.nmr_offsets[mode]
    if log2_nmr == NO_FEC or core.input.vad.is_cng:
        return
    trial.max_bits = min(coders[RESULT_SLOT + mode].cost // COST_PER_BIT, fec.max_bits)
    for attempt in range(_MAX_FEC_TRIALS):
        if encode_trial(coders, tables, states, core, trial, frames, mode, log2_nmr, FEC_SLOT):
            fec.has_payload = measure_overshoot(states[FEC_SLOT], core.input)[0] <= 1
            return
        excess = get_budget_ratio(coders[FEC_SLOT], trial)
        log2_nmr += (attempt + 1) * (0.5 + NMR_PER_HALVING * math.log2(excess))
