"""Fuchs's voicing and pitch features for one frame (equations 1, 6 and 7).

The paper does not say how its four parameters are mapped to 0...1. The ranges here are those of
the EVS signal classifier, rescaled from 20 ms at 12.8 kHz to 16 ms at 16 kHz.
"""

from smd.dsp.jit import Record, kernel


@kernel
def _normalise_parameter(value: float, unvoiced: float, voiced: float) -> float:
    """Map `value` linearly from [unvoiced, voiced] to [0, 1], with clamping."""
    return min(max((value - unvoiced) / (voiced - unvoiced), 0.0), 1.0)


@kernel
def compute_voicing_parameters(frame: Record) -> tuple[float, float, float, float]:
    """Return (correlation, pitch stability, tilt, zero crossings): 0 is unvoiced, 1 voiced."""
    lags, correlations = frame.pitch_lag, frame.pitch_correlation
    return (
        _normalise_parameter(0.5 * (correlations[1] + correlations[2]), 0.45, 0.8),
        _normalise_parameter(1.0 * abs(lags[1] - lags[0]) + abs(lags[2] - lags[1]), 32.5, 15.0),
        _normalise_parameter(1.0 * frame.tilt_db, 0.0, 12.0),
        _normalise_parameter(1.0 * frame.zero_crossings, 48.0, 28.0),
    )


@kernel
def compute_voicing_strength(
    correlation: float, stability: float, tilt: float, crossings: float
) -> float:
    """Equation 1."""
    return (2 * correlation + stability + tilt + crossings) / 5


@kernel
def compute_pitch_contour(lag: float, previous_lag: float) -> float:
    """Equation 6: 1 for a pitch lag that glides as in speech, 0 for a constant one or a jump."""
    step = abs(lag - previous_lag)
    return 0.5 * (1 <= step < 25) + 0.5 * (2 <= step < 20)


@kernel
def compute_speech_merit(voicing: float, correlation: float, tilt: float, contour: float) -> float:
    """Equation 7."""
    return correlation * contour if voicing >= 0.5 else (1 - correlation) * (1 - tilt)
