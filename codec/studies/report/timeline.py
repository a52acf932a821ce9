"""One recording's timeline data for the report: spectrogram, curves and audio excerpts."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import soundfile
lazy from matplotlib.image import imsave

from codec.analysis.frames import Analyser
from codec.deciders.fixed import Forced
from codec.io.labels.segments import Segment
from codec.io.rows import get_score_columns
from codec.studies.accumulators import Row
from codec.studies.decoding import decode_run
from codec.studies.encode_session import EncodeRun, EncodeSession
from codec.studies.report.excerpts import TimelineBudget
from codec.studies.signals import RecordingSignals
from codec.studies.spooled_array import SpooledArray
from smd.inputs import FRAME_SAMPLES
lazy from codec.runner.plot import SpectrumTap

_MAX_LANE_COLUMNS = 600_000  # for the whole page
_MAX_TILES = 12  # for the whole page
_TILE_FRAMES = 4000
_RANGE_DB = 75


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _compute_tile(signal: SpooledArray, indices: range) -> tuple[float, float, np.ndarray]:
    """Return the start in s, the column width in s, and (bins, columns) levels in dB.

    Each level is the maximum over the channels. The analysis is valid at any sample rate.
    """
    images, tap = [], SpectrumTap(Forced(is_speech=False))
    for channel in range(signal.channels):
        analyser = Analyser()
        tap.reset(1)
        for block in signal.iter_blocks(indices):
            tap.decide(analyser.push(block.reshape(len(block), -1)[:, channel].copy()))
        tap.decide(analyser.push(np.zeros(2 * FRAME_SAMPLES, np.float32)))
        images.append(tap.compute_spectrogram_db().astype(np.float32))
    column_s = tap.frames_per_column * FRAME_SAMPLES / signal.rate_hz
    return indices.start / signal.rate_hz, column_s, np.max(images, axis=0)


def _render_spectrogram(
    signal: SpooledArray, bandwidth_khz: float, max_tiles: int
) -> Iterator[dict[str, Any]]:
    """Yield at most `max_tiles` JPEG tiles that cover `signal` up to `bandwidth_khz`."""
    indices, frame_count = range(len(signal)), -(-len(signal) // FRAME_SAMPLES)
    tile_samples = max(-(-frame_count // max_tiles), _TILE_FRAMES) * FRAME_SAMPLES
    tiles = [
        _compute_tile(signal, indices[start : start + tile_samples])
        for start in indices[::tile_samples]
    ]
    max_db = max(-40.0, *(float(np.percentile(image, 99.9)) for *_, image in tiles))
    for start_s, column_s, image in tiles:
        file, quality = io.BytesIO(), {"quality": 80 if max_tiles > 1 else 60}
        band = image[: round(len(image) * 2000 * bandwidth_khz / signal.rate_hz)]
        imsave(file, band, max_db - _RANGE_DB, max_db, "magma", "jpeg", "lower", pil_kwargs=quality)
        end_s = start_s + image.shape[1] * column_s
        yield {"start_s": start_s, "end_s": end_s, "jpeg": _encode_base64(file.getvalue())}


def _quantise_curve(values: np.ndarray, stride: int, low: float, high: float) -> dict[str, Any]:
    """Quantise the mean of every `stride` values to a byte that spans `low` to `high`."""
    padded = np.pad(values.astype(np.float32), (0, -len(values) % stride), "edge")
    levels = (padded.reshape(-1, stride).mean(axis=1).clip(low, high) - low) * 255 / (high - low)
    return {
        "low": low,
        "high": high,
        "bytes": _encode_base64(levels.round().astype(np.uint8).tobytes()),
    }


def _make_score_curves(run: EncodeRun, stride: int) -> Iterator[dict[str, Any]]:
    scores = get_score_columns(run.decision_scores)
    if "acelp_lead_db" in scores:  # it determines the mode, and the two SNR curves would overlap
        scores = {"ACELP \N{MINUS SIGN} MDCT, dB": scores["acelp_lead_db"]}
    for name, score in scores.items():
        if score.dtype.kind != "b":
            finite = np.nan_to_num(score, posinf=0, neginf=0)
            high = max(float(np.ceil(np.percentile(np.abs(finite), 99) - 1e-3)), 1.0)
            low = -high if finite.min() < 0 else 0
            yield {"name": name} | _quantise_curve(finite, stride, low, high)


class TimelineBuilder:
    """Builds `data`, the JSON that the report's scripts read. Call `add_view` once per setting."""

    def __init__(
        self,
        signals: RecordingSignals,
        labels: Sequence[Segment],
        budget: TimelineBudget,
        setting_count: int,
    ) -> None:
        self._original, self._fraction = signals.original, budget.fraction / setting_count
        bandwidth_khz, max_tiles = signals.bandwidth_khz, max(int(_MAX_TILES * budget.fraction), 1)
        self.data: dict[str, Any] = {
            "duration_s": signals.duration_s,
            "rate_hz": signals.original.rate_hz,
            "bandwidth_khz": bandwidth_khz,
            "tiles": [*_render_spectrogram(signals.original, bandwidth_khz, max_tiles)],
            "labels": sorted(labels),
            "clips": {},
            # An excerpt's "clips" has a list of keys per setting: the original, then the deciders.
            "excerpts": [excerpt._asdict() | {"clips": []} for excerpt in budget.excerpts],
            "views": [],  # one for each setting
        }

    def add_view(
        self, session: EncodeSession, runs: dict[str, EncodeRun], passages: list[Row]
    ) -> None:
        setting = session.setting
        max_columns = max(int(_MAX_LANE_COLUMNS * self._fraction / max(len(runs), 1)), 100)
        lanes, column_s = [], setting.packet_s
        for name, run in runs.items():
            stride = -(-len(run.log) // max_columns)
            column_s, to_kbps = stride * setting.packet_s, 1e-3 / setting.packet_s
            lane = {"name": name, "acelp": _quantise_curve(run.is_acelp, stride, 0, 1)}
            for field in ("bits", "transition_bits"):
                lane[field] = _quantise_curve(
                    run.log[field] * to_kbps, stride, 0, 2.5 * session.coding.kbps
                )
            lanes.append(lane | {"scores": [*_make_score_curves(run, stride)]})
        self.data["views"].append(
            {"setting": setting.title, "column_s": column_s, "lanes": lanes, "passages": passages}
        )
        for excerpt in self.data["excerpts"]:
            excerpt["clips"].append([])
        self._add_version(self._original)
        for run in runs.values() if self.data["excerpts"] else ():
            with decode_run(session, run) as signal:
                self._add_version(signal)

    def _add_version(self, version: SpooledArray) -> None:
        for excerpt in self.data["excerpts"]:
            indices = range(
                *(round(excerpt[end] * version.rate_hz) for end in ("start_s", "end_s"))
            )
            excerpt["clips"][-1].append(self._store_clip(version, indices, excerpt["is_lossless"]))

    def _store_clip(self, version: SpooledArray, indices: range, is_lossless: bool) -> str:
        """Encode `version[indices]` unless an identical clip is stored, and return its key."""
        key, file = f"{version.compute_digest(indices)[:16]}{is_lossless:d}", io.BytesIO()
        if key not in self.data["clips"]:
            file_format = "FLAC" if is_lossless else "OGG"
            with soundfile.SoundFile(
                file,
                "w",
                version.rate_hz,
                version.channels,
                format=file_format,
                compression_level=0.6,
            ) as writer:
                for block in version.iter_blocks(indices):
                    writer.write(block.clip(-1, 1))
            self.data["clips"][key] = _encode_base64(file.getvalue())
        return key
