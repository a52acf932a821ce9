"""Recovery after packet loss: limits the output while it still depends on concealed state."""

from codec.core.packet_types import INDEPENDENT
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES
from smd.dsp.memory import load, store
from smd.dsp.vectors import compute_peak, scale_array
from smd.inputs import FRAME_SAMPLES, LP_ORDER

DAMPING_SAMPLES = 2048
_LIMITER_SAMPLES = 8192
_PEAK_HALF_LIFE_SAMPLES = 64_000
_UNSYNCHRONISED_PEAK_SCALE = 0.25  # until a key packet, LSFs and gains are predicted from lost data
_INDEPENDENT_PEAK_SCALE = 2.0  # the innovation is about half of such a packet's amplitude
_HEADROOM = 1.3
_RAMP_SAMPLES = 48
_STALE_LSF_WEIGHT = 0.4


@kernel
def start_loss_recovery(state: Record) -> None:
    """After a concealed packet: start damping and limiting, and lower the predicted pulse gain."""
    length = state.frame_count * FRAME_SAMPLES
    state.plc.damping_samples_left = length + DAMPING_SAMPLES
    state.plc.limiter_samples_left = length + _LIMITER_SAMPLES
    state.acelp.pulse_gain_index = max(state.acelp.pulse_gain_index - 2, 0)


@kernel
def recover_after_loss(state: Record) -> None:
    """Call after the envelope of an independent packet. Only its initial LSFs are concealed, and
    the error in its adaptive codebook decays quickly.

    That codebook keeps the concealed excitation, so the pitch phase converges gradually. Correcting
    it at once would cause a discontinuity, which scores worse even when the true history is known.
    """
    state.plc.has_concealed_lsfs = state.plc.damping_samples_left == DAMPING_SAMPLES
    if state.plc.has_concealed_lsfs:
        stale, current = load(state.lsfs, 0), load(state.lsfs, LP_ORDER)
        store(state.lsfs, 0, current + _STALE_LSF_WEIGHT * (stale - current))
    state.plc.damping_samples_left = 0
    state.plc.limiter_samples_left //= 4


@kernel
def limit_after_loss(state: Record, out: Floats) -> None:
    """Limit `out` and the filter memories to about the last good peak or the packet's innovation
    peak.

    After a loss, ACELP's LP filter and adaptive codebook are both estimates, and can amplify each
    other.
    """
    peak = compute_peak(out)
    state.plc.last_good_peak *= 0.5 ** (len(out) / _PEAK_HALF_LIFE_SAMPLES)
    if state.plc.limiter_samples_left == 0:
        state.plc.last_good_peak = max(state.plc.last_good_peak, peak)
        return
    state.plc.limiter_samples_left = max(state.plc.limiter_samples_left - len(out), 0)
    peak_scale = 1.0 if state.plc.is_synchronised else _UNSYNCHRONISED_PEAK_SCALE
    if state.packet.packet_type >= INDEPENDENT:
        peak_scale = (
            _UNSYNCHRONISED_PEAK_SCALE if state.plc.has_concealed_lsfs else _INDEPENDENT_PEAK_SCALE
        )
    allowed_peak = state.plc.innovation_peak * peak_scale
    state.plc.last_good_peak = max(state.plc.last_good_peak, min(allowed_peak, peak))
    limit = _HEADROOM * state.plc.last_good_peak
    state.plc.innovation_peak = 0
    if peak > limit:
        gain = limit / peak
        for n in range(0, len(out), LANES):
            ramp = max(1 - (load(LANE_INDICES, 0) + n) / _RAMP_SAMPLES, gain)
            store(out, n, max(min(ramp * load(out, n), limit), -limit))
        scale_array(state.synthesis, gain)
        scale_array(state.enhancement, gain)
        scale_array(state.acelp.excitation, gain)
