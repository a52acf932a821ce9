"""Encodes one recording repeatedly, with different deciders, at one setting."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from codec.analysis.preprocessing import Preprocessor
from codec.api.settings import choose_settings
from codec.bitstream.container.format import Header, count_container_bits, estimate_container_bits
from codec.bitstream.framing import ACELP, WIDEBAND_KHZ, Layout, get_packet_samples
from codec.encoder.mode_decision.registry import Decider
from codec.encoder.packet_encoder import PacketEncoder, Packets
from codec.io.labels.segments import Segment
from codec.io.rows import concatenate_records
from codec.studies.accumulators import Accumulators, Row
from codec.studies.signals import RecordingSignals
from codec.studies.spooled_array import SpooledArray, compute_levels_db
from smd.dsp.activity import SILENCE_DB
from smd.dsp.jit import Floats, Records
from smd.evaluation.trials import Flags
from smd.inputs import RATE_HZ


class Setting(NamedTuple):
    kbps: float | None  # None selects each recording's default rate
    low_delay: bool
    cbr: bool = False
    packet_loss: float = 0.0  # fraction of the packets, from 0 to 1
    channels: int | None = None  # upper limit
    bandwidth_khz: float | None = None  # upper limit

    @property
    def packet_s(self) -> float:
        return get_packet_samples(self.low_delay) / RATE_HZ

    @property
    def conditions(self) -> str:
        """A description of the setting without the bit rate."""
        parts = [f"{1000 * self.packet_s:.0f} ms packets", *["CBR"] * self.cbr]
        return ", ".join(parts + [f"{100 * self.packet_loss:g}% lost"] * bool(self.packet_loss))

    @property
    def title(self) -> str:
        rate = f"{self.kbps:g} kbit/s" if self.kbps else "default rates"
        return f"{rate}, {self.conditions}"

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that identify this setting in a result row."""
        return {
            "target_kbps": self.kbps,
            "packet_ms": round(1000 * self.packet_s),
            "cbr": self.cbr,
            "packet_loss": self.packet_loss,
        }


@dataclass(frozen=True)
class EncodeRun:
    log: Records  # of PACKET_LOG
    decision_scores: Records
    stream_bits: int  # of the .smc file that `encode` would write
    cpu_s: float
    core: SpooledArray  # the core's decoded samples; empty without `keep_core`
    payload: SpooledArray  # the concatenated packets; empty without `keep_payload`

    @property
    def is_acelp(self) -> Flags:
        return np.asarray(self.log["mode"] == ACELP)

    @property
    def core_bits(self) -> np.ndarray:
        return np.asarray(self.log["bits"] - self.log["stereo_bits"] - self.log["high_band_bits"])


class EncodeSession(ExitStack):
    """Holds the runs' audio until the context exits.

    `advance` reports progress, in units of one pass over the signal. `is_active` has one flag per
    packet, which is false for silence.
    """

    def __init__(
        self,
        signals: RecordingSignals,
        setting: Setting,
        labels: Sequence[Segment],
        advance: Callable[[float], None],
    ) -> None:
        super().__init__()
        self.signals, self.labels, self.advance = signals, labels, advance
        source, low_delay = signals.source, setting.low_delay
        limits = setting.kbps, setting.channels, setting.bandwidth_khz
        self.coding = choose_settings(
            source.rate_hz, source.channels, low_delay and setting.cbr, *limits
        )
        self.setting = setting._replace(kbps=self.coding.kbps)
        self.layout = Layout(
            low_delay, self.coding.channels == 2, self.coding.bandwidth_khz > WIDEBAND_KHZ
        )
        # Silence has no SNR and no correct mode, so the means exclude it.
        packet_length = get_packet_samples(low_delay)
        is_active = compute_levels_db(signals.main.iter_blocks(), packet_length) > SILENCE_DB
        self.full_packet_count = len(signals.main) // packet_length
        self.source_packet_count = len(is_active)  # the layers' delay may add a silent packet
        packet_count = -(-(len(signals.main) + self.layout.layer_delay_samples) // packet_length)
        self.is_active = np.pad(is_active, (0, packet_count - len(is_active)))

    @property
    def coding_columns(self) -> Row:
        """The result columns for this recording's rate, channel count and bandwidth."""
        return dict(zip(("target_kbps", "channels", "bandwidth_khz"), self.coding, strict=True))

    def _create_encoder(self, decider: Decider, log2_nmrs: Floats | None) -> PacketEncoder:
        kbps, low_delay = self.coding.kbps, self.setting.low_delay
        cbr = self.setting.cbr and log2_nmrs is None
        return PacketEncoder(
            copy.deepcopy(decider),
            kbps=kbps,
            low_delay=low_delay,
            cbr=cbr,
            container_bits=estimate_container_bits(kbps, low_delay, cbr),
            source_hz=self.signals.source.rate_hz,
            stereo=self.layout.stereo,
            bandwidth_khz=self.coding.bandwidth_khz,
            log2_nmrs=log2_nmrs,
        )

    def _load_kernels(self, decider: Decider) -> None:
        source = self.signals.source
        encoder, preprocessor = self._create_encoder(decider, None), Preprocessor(source.rate_hz)
        encoder.push(
            preprocessor.push(np.zeros((1, source.channels), np.float32)),
            preprocessor.downmix_signals,
        )
        encoder.flush(preprocessor)

    def encode(
        self,
        decider: Decider,
        *,
        log2_nmrs: Floats | None = None,
        keep_core: bool = False,
        keep_payload: bool = False,
    ) -> EncodeRun:
        """Encode the source with `decider`.

        `log2_nmrs`, a log2 noise-to-mask ratio per packet, bypasses rate control, even under CBR.
        """
        if log2_nmrs is None:  # excluded from `cpu_s`
            self._load_kernels(decider)
        source, length = self.signals.source, len(self.signals.main)
        encoder, preprocessor = (
            self._create_encoder(decider, log2_nmrs),
            Preprocessor(source.rate_hz),
        )
        core, payload = (self.enter_context(closing(SpooledArray())) for _ in range(2))
        logs, scores, cpu_s = [], [], 0.0

        def run_step(step: Callable[[], Packets]) -> None:
            nonlocal cpu_s
            start_s = time.thread_time()
            packets = step()
            cpu_s += time.thread_time() - start_s
            logs.append(packets.log)
            scores.append(packets.cues.copy())
            if keep_core:
                core.extend([packets.decoded[: length - len(core)].clip(-1, 1)])
            if keep_payload:
                payload.extend([packets.payload])

        for block in source.iter_blocks():
            run_step(partial(encoder.push, preprocessor.push(block), preprocessor.downmix_signals))
            self.advance(len(block) / len(source))
        run_step(partial(encoder.flush, preprocessor))
        log = concatenate_records(logs)
        header = Header(RATE_HZ, self.setting.low_delay, encoder.packet_bytes)
        stream_bits = int(log["bits"].sum() + count_container_bits(header, log, 0, True).sum())
        return EncodeRun(log, concatenate_records(scores), stream_bits, cpu_s, core, payload)

    def compute_error_levels_db(self, decoded: SpooledArray, step_samples: int) -> Floats:
        """Return the level of `signals.main` minus `decoded`, per `step_samples` samples."""
        errors = map(
            np.subtract, self.signals.main.iter_blocks(), decoded.iter_blocks(), strict=False
        )
        return compute_levels_db(errors, step_samples)

    def accumulate_run(self, run: EncodeRun) -> Accumulators:
        """Return the accumulators that `compute_switching_columns` reads."""
        return {
            "duration_s": self.signals.duration_s,
            "stream_bits": run.stream_bits,
            "packets": len(run.log),
            "acelp_packets": int(run.is_acelp.sum()),
            "switches": int(run.log["switched"].sum()),
        } | {
            field: int(run.log[field].sum())
            for field in ("transition_bits", "stereo_bits", "high_band_bits")
        }


def compute_switching_columns(sums: Accumulators) -> Row:
    return {
        "duration_s": sums["duration_s"],
        "kbps": sums["stream_bits"] / sums["duration_s"] / 1000,
        "acelp_percent": 100 * sums["acelp_packets"] / sums["packets"],
        "switches": sums["switches"],
        "switches_per_min": 60 * sums["switches"] / sums["duration_s"],
        "transition_bits": sums["transition_bits"],
        "transition_percent": 100 * sums["transition_bits"] / sums["stream_bits"],
        "stereo_percent": 100 * sums["stereo_bits"] / sums["stream_bits"],
        "high_band_percent": 100 * sums["high_band_bits"] / sums["stream_bits"],
    }


def filter_rows(setting: Setting, rows: Sequence[Row]) -> list[Row]:
    """Return the `rows` that belong to `setting`."""
    expected = {key: value for key, value in setting.columns.items() if value is not None}
    return [row for row in rows if expected.items() <= row.items()]
