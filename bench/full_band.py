"""Scores stereo and full-band coding beside live Opus, and prints the tables of docs/full-band.md.

The corpus has speech/ in mono and music/ in stereo, at 48 kHz. It needs the `metrics` extra and
libopus (the system's, or SMDC_LIBOPUS).
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import create_argument_parser, format_table, publish_tables
from joblib import Parallel, delayed
from peers import ANY_BAND, FULL_BAND, Opus
from speed import SECONDS, SPEED_HEADINGS, time_classification, time_coding
from visqol import VisqolApi

import codec
from codec.training.full_band import RATES_KBPS, mix_speech_and_music, read_clips
from codec.training.metrics import (
    FULL_RATE_HZ,
    compute_high_band_error_db,
    compute_stereo_image_error,
    compute_zimtohrli,
)
from smd.dsp.jit import Floats

SMDCODEC = "smdcodec"
OPUS_SETTINGS = {"Opus, 20 ms": (20, ANY_BAND), "Opus, 60 ms, full band": (60, FULL_BAND)}
_PRECISE_METRICS = ("ViSQOL", "Image error")  # printed with three decimals
_QUOTED_TABLES = 3  # on the page, between the scores and the speeds
TITLES = {"music": "Stereo music", "speech": "Mono speech", "mixed": "Mixed, stereo"}


def compute_visqol_similarity(reference: Floats, decoded: Floats) -> float:
    """Return ViSQOL's NSIM in audio mode, for the mean of the channels."""
    api = VisqolApi()
    api.create(mode="audio")
    signals = (x.mean(axis=1, dtype=np.float64) for x in (reference, decoded))
    return float(api.measure_from_arrays(*signals, FULL_RATE_HZ).vnsim)


METRICS: dict[str, Callable[[Floats, Floats], float]] = {
    "Zimtohrli": compute_zimtohrli,
    "ViSQOL": compute_visqol_similarity,
    "Image error": compute_stereo_image_error,
    "High-band error, dB": compute_high_band_error_db,
}


class Run(NamedTuple):
    kind: str
    kbps: float
    codec_name: str


def load_full_band_items(corpus: Path) -> dict[str, list[Floats]]:
    """Return each clip's first 8 s, plus 4 alternating and 4 speech-over-music items."""
    items = {kind: read_clips(corpus, kind) for kind in ("music", "speech")}
    pairs = list(zip(items["speech"], items["music"], strict=False))[:8]
    return items | {
        "mixed": [mix_speech_and_music(*pair, alternate=n % 2 == 0) for n, pair in enumerate(pairs)]
    }


def score_run(run: Run, items: list[Floats], names: list[str]) -> dict[str, float]:
    """Return the mean over `items` of each metric in `names`, and of the payload."""
    channels, rows = items[0].shape[1], []
    if run.codec_name != SMDCODEC:
        opus = Opus(FULL_RATE_HZ, channels, *OPUS_SETTINGS[run.codec_name])
        request_kbps = opus.find_request_kbps(items, run.kbps)
    for item in items:
        if run.codec_name == SMDCODEC:
            encoded = codec.encode(item, FULL_RATE_HZ, run.kbps)
            decoded, bits = codec.decode(encoded.data)[0], encoded.log["bits"].sum()
        else:
            packets = opus.encode(item, request_kbps)
            decoded, bits = opus.decode(packets)[: item.size], 8 * sum(map(len, packets))
        applicable = [
            name
            for name in names
            if channels == 2 or METRICS[name] is not compute_stereo_image_error
        ]
        row = {name: METRICS[name](item, decoded.reshape(item.shape)) for name in applicable}
        rows.append(row | {"Payload, kbit/s": bits / len(item) * FULL_RATE_HZ / 1000})
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def format_score_table(kind: str, results: dict[Run, dict[str, float]]) -> str:
    rates = RATES_KBPS[kind]
    codecs = dict.fromkeys(run.codec_name for run in results if run.kind == kind)
    rows = []
    for name in results[Run(kind, rates[0], SMDCODEC)]:
        digits = 3 if name in _PRECISE_METRICS else 2
        for codec_name in codecs:
            scores = (results[Run(kind, kbps, codec_name)][name] for kbps in rates)
            rows.append([name, codec_name, *(f"{score:.{digits}f}" for score in scores)])
    return format_table([TITLES[kind], "Codec", *(f"{kbps:g} kbit/s" for kbps in rates)], rows, 2)


def measure_speeds(items: dict[str, list[Floats]]) -> str:
    cases = []
    for kind, kbps in ("speech", 24.4), ("speech", 64), ("music", 32), ("music", 64):
        samples = np.concatenate(items[kind])[: SECONDS * FULL_RATE_HZ]
        opus = Opus(FULL_RATE_HZ, samples.shape[1], 20, ANY_BAND)
        cases.append((TITLES[kind].lower(), opus, samples, kbps))
    classification_row = time_classification("stereo music from 44.1 kHz", opus, samples, 44_100)
    return format_table(SPEED_HEADINGS, [*time_coding(cases), classification_row])


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out ViSQOL, which is slow")
    parser.add_argument(
        "--speed", action="store_true", help="measure speed instead, on an idle machine"
    )
    arguments = parser.parse_args()
    items = load_full_band_items(arguments.corpus)
    if arguments.speed:
        publish_tables([measure_speeds(items)], arguments.write, first=len(TITLES) + _QUOTED_TABLES)
        return
    names = [name for name in METRICS if not (arguments.quick and name == "ViSQOL")]
    codecs = dict.fromkeys(TITLES, (SMDCODEC, "Opus, 20 ms")) | {
        "speech": (SMDCODEC, *OPUS_SETTINGS)
    }
    runs = [
        Run(kind, k, codec_name)
        for kind in TITLES
        for k in RATES_KBPS[kind]
        for codec_name in codecs[kind]
    ]
    measured = Parallel(-1)(delayed(score_run)(run, items[run.kind], names) for run in runs)
    results = dict(zip(runs, measured, strict=True))
    publish_tables([format_score_table(kind, results) for kind in TITLES], arguments.write)


if __name__ == "__main__":
    main()
