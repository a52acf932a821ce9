"""Measures the cost of a switch, by encoding the same packets with and without one before them.

Rate control would compensate each extra bit by lowering the quality later. So all runs replay one
sequence of noise-to-mask ratios (NMR), and differ only in their modes. The remaining difference in
weighted SNR is converted to bits by the rate-distortion slope, measured with a run at a higher NMR.

At constant rate (CBR) there is no bit reservoir, so nothing is replayed. Every run is the real
stream, and the whole cost appears as a loss of weighted SNR.

The differences count only the core's bits. The layers' size depends slightly on the mode, but a
switch costs them nothing, and the weighted SNR does not measure their output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from codec.api.arguments import validate_arguments
from codec.bitstream.framing import ACELP, MDCT, MODE_NAMES, get_packet_samples
from codec.deciders.fixed import Forced
from codec.encoder.mode_decision.registry import DECIDERS, Decider
from codec.studies.accumulators import Accumulators, merge_accumulators, sum_where
from codec.studies.decider_set import Deciders, Models, Numbers, make_decider_set
from codec.studies.encode_session import EncodeRun, EncodeSession, Setting
from codec.studies.overhead.results import PROFILE_STEPS, STEP_SAMPLES, Overhead
from codec.studies.sources import Inputs, find_sources
from codec.studies.study import Framing, Measurement, StudyMethod, make_settings, run_study
from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.evaluation.trials import Flags

DEFAULT_PERIODS_MS = (16, 64, 192, 576, 1728)
MAX_PERIOD_MS = 3_600_000
_SLOPE_LOG2_NMR_STEP = 1.0  # 3 dB more noise


def get_recovery_packet_count(setting: Setting) -> int:
    """Return a little over 0.5 s in packets. An odd count covers every offset from a key packet."""
    return 37 if setting.low_delay else 9


def _make_alternating_decider(period_packets: int, first_is_acelp: bool = True) -> Forced:
    return Forced(np.repeat([first_is_acelp, not first_is_acelp], period_packets))


def _get_bits_and_snrs(run: EncodeRun) -> tuple[np.ndarray, ...]:
    return run.core_bits, run.log["snr_db"], run.log["weighted_snr_db"]


class _PacketDeltas(NamedTuple):
    """Per packet: a run's values minus those of the baseline in the same mode."""

    bits: np.ndarray
    snr_db: np.ndarray
    weighted_snr_db: np.ndarray
    quality_bits: np.ndarray  # the bits that would compensate the loss of weighted SNR


class Baselines:
    """One run per mode without a switch, at the mean of the two rate controls' log2 NMRs."""

    def __init__(self, session: EncodeSession) -> None:
        self._session = session
        modes = [Forced(mode == ACELP) for mode in (ACELP, MDCT)]
        self._log2_nmrs = np.mean(
            [session.encode(mode).log["coarseness"] for mode in modes], axis=0
        )
        self._runs = [self.replay_run(mode, keep_core=True) for mode in modes]
        self._errors_db = [
            session.compute_error_levels_db(run.core, STEP_SAMPLES) for run in self._runs
        ]
        self.slopes = []  # per mode: the reductions in bits and in dB at the higher NMR
        for mode, run in zip(modes, self._runs, strict=True):
            if session.setting.cbr:
                run = session.encode(mode, log2_nmrs=self._log2_nmrs)
            noisier_run = session.encode(mode, log2_nmrs=self._log2_nmrs + _SLOPE_LOG2_NMR_STEP)
            reductions = map(
                np.subtract, _get_bits_and_snrs(run), _get_bits_and_snrs(noisier_run), strict=False
            )
            bits, _, weighted_db = (
                sum_where(reduction, session.is_active) for reduction in reductions
            )
            self.slopes.append([bits, weighted_db])
        self._bits_per_db = np.array([max(b, 0) / db if db > 0 else 0 for b, db in self.slopes])

    def replay_run(self, decider: Decider, *, keep_core: bool = False) -> EncodeRun:
        """Encode with `decider` at the baselines' NMRs, or with rate control under CBR."""
        log2_nmrs = None if self._session.setting.cbr else self._log2_nmrs
        return self._session.encode(decider, log2_nmrs=log2_nmrs, keep_core=keep_core)

    def compute_deltas(self, run: EncodeRun) -> _PacketDeltas:
        bits, snr_db, weighted_snr_db = (
            values - np.choose(run.log["mode"], baseline_values)
            for values, *baseline_values in zip(
                *map(_get_bits_and_snrs, [run, *self._runs]), strict=True
            )
        )
        is_active = self._session.is_active
        quality_bits = -weighted_snr_db * self._bits_per_db[run.log["mode"]]
        return _PacketDeltas(
            bits, snr_db * is_active, weighted_snr_db * is_active, quality_bits * is_active
        )

    def compute_snr_changes_db(self, run: EncodeRun) -> Floats:
        """Like `compute_deltas`, for the unweighted SNR per STEP_SAMPLES of decoded audio."""
        errors_db = self._session.compute_error_levels_db(run.core, STEP_SAMPLES)
        modes = run.log["mode"].repeat(
            get_packet_samples(self._session.setting.low_delay) // STEP_SAMPLES
        )
        return np.asarray(np.choose(modes[: len(errors_db)], self._errors_db) - errors_db)


def _measure_switches(
    session: EncodeSession, baselines: Baselines, first_is_acelp: bool
) -> Accumulators:
    """Switch once per recovery time, and accumulate the deltas after a switch, by the new mode."""
    period_packets = get_recovery_packet_count(session.setting)
    packet_length = get_packet_samples(session.setting.low_delay)
    run = baselines.replay_run(
        _make_alternating_decider(period_packets, first_is_acelp), keep_core=True
    )
    deltas, changes_db = baselines.compute_deltas(run), baselines.compute_snr_changes_db(run)
    starts = np.arange(
        period_packets, session.full_packet_count - period_packets + 1, period_packets
    )
    starts = starts[session.is_active[starts]]
    sums = {}
    for mode, name in enumerate(MODE_NAMES):
        switch_indices = starts[run.log["mode"][starts] == mode, np.newaxis]
        packets = switch_indices + np.arange(period_packets)
        steps = switch_indices * packet_length // STEP_SAMPLES + PROFILE_STEPS
        costs = (deltas.bits + deltas.quality_bits)[packets].sum(axis=1)
        sums[name] = {
            "switches": len(switch_indices),
            "explicit_bits": int(run.log["transition_bits"][packets].sum()),
            "cost_squares": float(np.square(costs).sum()),
            "steps_db": changes_db[steps].sum(axis=0, dtype=float).tolist(),
            "step_squares": np.square(changes_db[steps], dtype=float).sum(axis=0).tolist(),
        } | {
            measure: values[packets].sum(axis=0, dtype=float).tolist()
            for measure, values in deltas._asdict().items()
        }
    return sums


def _measure_period(
    session: EncodeSession, baselines: Baselines, period_packets: int
) -> Accumulators:
    """Accumulate the deltas of a run that switches every `period_packets` packets."""
    run = baselines.replay_run(_make_alternating_decider(period_packets))
    deltas = {
        name: float(values.sum())
        for name, values in baselines.compute_deltas(run)._asdict().items()
    }
    return session.accumulate_run(run) | deltas | {"active_packets": int(session.is_active.sum())}


def _measure_hidden_bits(session: EncodeSession, baselines: Baselines, is_acelp: Flags) -> float:
    """Return the hidden cost of the switches in `is_acelp`.

    Only the recovery time after each switch counts, since later differences are random.
    """
    run = baselines.replay_run(Forced(is_acelp))
    deltas = baselines.compute_deltas(run)
    window = np.ones(get_recovery_packet_count(session.setting))
    is_recovering = np.convolve(run.log["switched"], window)[: len(run.log)] > 0
    return sum_where(deltas.bits + deltas.quality_bits - run.log["transition_bits"], is_recovering)


@dataclass(frozen=True)
class _OverheadMethod(StudyMethod):
    periods_ms: list[float]

    def _get_period_packets(self, setting: Setting) -> list[int]:
        return sorted({max(round(ms / 1000 / setting.packet_s), 1) for ms in self.periods_ms})

    def count_passes(self, setting: Setting) -> float:
        return 8 + 2 * setting.cbr + len(self._get_period_packets(setting)) + 2 * len(self.deciders)

    def measure_session(self, session: EncodeSession) -> Measurement:
        baselines = Baselines(session)
        directions = merge_accumulators(
            _measure_switches(session, baselines, first_is_acelp)
            for first_is_acelp in (True, False)
        )
        for name, slope in zip(MODE_NAMES, baselines.slopes, strict=True):
            directions[name]["slope"] = slope
        sweep = {
            str(period): _measure_period(session, baselines, period)
            for period in self._get_period_packets(session.setting)
        }
        deciders = {}
        for name, decider in self.deciders.items():
            run, hidden_bits = session.encode(decider), 0.0
            if run.log["switched"].any():
                hidden_bits = _measure_hidden_bits(session, baselines, run.is_acelp)
            else:
                session.advance(1)
            deciders[name] = session.accumulate_run(run) | {"hidden_bits": hidden_bits}
        return Measurement({"directions": directions, "sweep": sweep, "deciders": deciders}, [])


@validate_arguments(options_of=run_study)
def overhead(
    inputs: Inputs,
    rate: int | None = None,
    *,
    kbps: Numbers = None,
    channels: int | None = None,
    bandwidth_khz: float | None = None,
    low_delay: Framing = False,
    cbr: bool = False,
    deciders: Deciders = DECIDERS,
    model: Models = None,
    stability: Numbers = None,
    switch_penalty_db: Numbers = None,
    periods_ms: Sequence[float] = DEFAULT_PERIODS_MS,
    **options: Any,
) -> Overhead:
    """Measure the cost of a switch in each direction, and each decider's total switching cost.

    `periods_ms` are the times between forced switches, rounded to whole packets. The other
    parameters are as for `compare`.
    """
    if not all(0 < period <= MAX_PERIOD_MS for period in periods_ms):
        raise InputError(f"a switching period must be above 0 and at most {MAX_PERIOD_MS:,} ms")
    decider_set = make_decider_set(
        deciders, model, stability=stability, switch_penalty_db=switch_penalty_db
    )
    method = partial(_OverheadMethod, periods_ms=[*periods_ms])
    settings = make_settings(kbps, low_delay, cbr, channels, bandwidth_khz)
    sources = find_sources(inputs, rate, None)
    return run_study(method, Overhead, decider_set, sources, settings, **options)
