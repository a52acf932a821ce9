"""The packet log, with one record per decision, and its summary."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codec.bitstream.accounting import BIT_FIELDS
from codec.bitstream.container.format import FORMAT_VERSION, Header, count_container_bits
from codec.bitstream.container.tag_block import Tags
from codec.bitstream.framing import MODE_NAMES, WIDEBAND_KHZ, get_packet_samples
from codec.io.rows import build_records, concatenate_records, get_score_columns
from smd.dsp.jit import Records
from smd.inputs import RATE_HZ

# Not copied to the log, which shows them as a name, in container_bits and as 0 bits.
_INTERNAL_FIELDS = ("mode", "has_crc", "is_dtx_skipped")
_MODES = [MODE_NAMES[mode] for mode in range(len(MODE_NAMES))]
_MODE_NAME_ARRAY = np.array(_MODES)


class PacketLog:
    """Accumulates the packet coder's records, and builds the log's columns only on request."""

    def __init__(self, header: Header, *, has_container: bool) -> None:
        self._header, self._has_container = header, has_container
        self._logs: list[Records] = []
        self._decisions: list[Records] = []
        self._packet_count = self._last_packet_bytes = 0

    def add(self, log: Records, decisions: Records | None = None) -> None:
        self._logs.append(log)
        if decisions is not None:
            self._decisions.append(decisions)

    def take_records(self, *, ends_stream: bool) -> Records:
        """Return the records added since the last call. Call `add` at least once first."""
        log = _drain_records(self._logs)
        packet_indices = self._packet_count + np.arange(len(log))
        start_samples = packet_indices * get_packet_samples(self._header.low_delay)
        columns = {"time_s": start_samples / RATE_HZ, "mode": _MODE_NAME_ARRAY[log["mode"]]}
        measurements = {
            name: log[name] for name in log.dtype.names or () if name not in _INTERNAL_FIELDS
        }
        if self._has_container:
            container_bits = count_container_bits(
                self._header, log, self._packet_count, ends_stream, self._last_packet_bytes
            )
            measurements["container_bits"] = container_bits
        if self._decisions:
            for name, scores in get_score_columns(_drain_records(self._decisions)).items():
                columns[f"cue_{name}" if name in columns or name in measurements else name] = scores
        self._packet_count += len(log)
        self._last_packet_bytes = int(log["bits"][-1]) // 8 if len(log) else self._last_packet_bytes
        return build_records(columns | measurements)


def _drain_records(blocks: list[Records]) -> Records:
    records = concatenate_records(blocks)
    blocks[:] = [np.empty(0, records.dtype)]
    return records


@dataclass
class Summary:
    """The totals of a stream. Its packets, container and tags sum to `stream_bytes`."""

    rate_hz: int  # of the source
    low_delay: bool
    cbr: bool
    channels: int = 1
    bandwidth_khz: int = WIDEBAND_KHZ
    format: int = FORMAT_VERSION
    frames: int = 0
    stream_bytes: int = 0
    switches: int = 0
    mode_packets: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_MODES, 0))
    mode_bits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_MODES, 0))
    field_bits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(BIT_FIELDS, 0))
    mode_samples: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_MODES, 0))
    streams: int = 1  # for concatenated streams, the settings are the first's
    tags: Tags = field(default_factory=dict)
    tag_bytes: int = 0

    @classmethod
    def from_header(cls, header: Header) -> Summary:
        return cls(header.rate_hz, header.low_delay, header.packet_bytes > 0, *header[3:])

    def add(self, log: Records) -> None:
        self.switches += int(np.count_nonzero(log["switched"]))
        for mode in self.mode_bits:
            bits = log["bits"][log["mode"] == mode]
            self.mode_packets[mode] += len(bits)
            self.mode_samples[mode] += len(bits) * get_packet_samples(self.low_delay)
            self.mode_bits[mode] += int(bits.sum())
        for name in self.field_bits:
            self.field_bits[name] += int(log[name].sum())

    def merge(self, other: Summary) -> Summary:
        totals = {}
        for name in "frames", "stream_bytes", "switches", "streams", "tag_bytes":
            totals[name] = getattr(self, name) + getattr(other, name)
        for name in "mode_packets", "mode_samples", "mode_bits", "field_bits":
            other_counts = getattr(other, name)
            totals[name] = {
                key: count + other_counts[key] for key, count in getattr(self, name).items()
            }
        return replace(self, **totals)

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    @property
    def audio_bits(self) -> int:
        """The size of the stream without its tags."""
        return 8 * (self.stream_bytes - self.tag_bytes)

    @property
    def kbps(self) -> float:
        """The bit rate, including the container and excluding the tags; 0 for an empty stream."""
        return self.audio_bits / 1000 / self.duration_s if self.frames else 0.0

    @property
    def container_bits(self) -> int:
        return self.audio_bits - sum(self.mode_bits.values())

    @property
    def mode_seconds(self) -> dict[str, float]:
        samples = max(sum(self.mode_samples.values()), 1)
        return {mode: self.duration_s * n / samples for mode, n in self.mode_samples.items()}

    def as_dict(self) -> dict[str, Any]:
        derived = ("duration_s", "kbps", "container_bits", "mode_seconds")
        return vars(self) | {name: getattr(self, name) for name in derived}
