"""Times the codec beside libopus on one core, and prints the first tables of docs/speed.md.

Every figure is the minimum CPU time of several warm runs. The ctypes call overhead is subtracted
from libopus's time. Opus is the system's libopus, or the one that SMDC_LIBOPUS names.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
import soxr
from common import create_argument_parser, format_table, load_clips, publish_tables
from peers import MAX_PACKET_BYTES, Opus

import codec
from codec.analysis.frames import Analyser
from codec.api.streaming import split_into_blocks
from codec.deciders.fixed import Forced
from codec.studies.opus import load_libopus
from smd.dsp.jit import Floats
from smd.evaluation.trials import draw_excerpts, normalise_level
from smd.inputs import FRAME_SAMPLES, RATE_HZ, SEGMENT_FRAMES
from smd.registry import load_discriminator

SECONDS = 64
_SET_VBR = 4006
SPEED_HEADINGS = ["Times real time", "smdcodec", "libopus", "Ratio"]
type TimedCall = Callable[[], object]


def measure_cpu_seconds(*calls: TimedCall, repeats: int = 9) -> list[float]:
    """Return each call's minimum time. Interleaving exposes all calls to the same load."""
    times = np.empty((repeats, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        start = time.process_time()
        calls[index]()
        times[repeat, index] = time.process_time() - start
    return list(times.min(axis=0))


def _run_opus_encoder(
    opus: Opus,
    samples: Floats,
    kbps: float,
    max_bytes: int,
    overhead_only: bool,
    *,
    cbr: bool = False,
) -> None:
    """With `overhead_only`, the frame size is 0 and libopus rejects each call immediately."""
    encoder, encode = opus.create_encoder(kbps), load_libopus().opus_encode_float
    encoder.set(_SET_VBR, not cbr)
    packet, hop_bytes = np.empty(MAX_PACKET_BYTES, np.uint8), samples[: opus.frame_samples].nbytes
    arguments = 0 if overhead_only else opus.frame_samples, packet.ctypes.data, max_bytes
    first = samples.ctypes.data
    for address in range(first, first + samples.nbytes - hop_bytes, hop_bytes):
        encode(encoder.state, address, *arguments)


def _compare_speed(
    title: str, run_smdcodec: TimedCall, run_opus: Callable[[bool], object]
) -> list[str]:
    smdcodec_s, opus_s, overhead_s = measure_cpu_seconds(
        run_smdcodec, partial(run_opus, False), partial(run_opus, True)
    )
    opus_s -= overhead_s
    return [
        title,
        f"{SECONDS / smdcodec_s:,.0f}",
        f"{SECONDS / opus_s:,.0f}",
        f"{opus_s / smdcodec_s:.2f}",
    ]


def time_coding(cases: list[tuple[str, Opus, Floats, float]]) -> list[list[str]]:
    """Each case is (title, Opus configuration, SECONDS of audio at its rate, kbit/s)."""
    encoding, decoding = [], []
    for title, opus, x, kbps in cases:
        run_smdcodec = partial(codec.encode, x, opus.rate_hz, kbps)
        run_opus = partial(_run_opus_encoder, opus, x, kbps, MAX_PACKET_BYTES)
        encoding.append(_compare_speed(f"Encode {title}, {kbps} kbit/s", run_smdcodec, run_opus))
        calls = (
            partial(codec.decode, run_smdcodec().data),
            partial(opus.decode, opus.encode(x, kbps)),
        )
        decoding.append(_compare_speed(f"Decode {title}, {kbps} kbit/s", *calls))
    return encoding + decoding


def time_classification(title: str, opus: Opus, x: Floats, rate_hz: int) -> list[str]:
    """With a limit of two bytes, libopus runs only its analysis. smdcodec gets `x` at `rate_hz`."""
    run_smdcodec = partial(codec.classify, soxr.resample(x, opus.rate_hz, rate_hz), rate_hz)
    return _compare_speed(
        f"Classify {title}", run_smdcodec, partial(_run_opus_encoder, opus, x, 16.4, 2)
    )


def build_opus_table(signals: dict[str, Floats]) -> str:
    rows = time_coding([(kind, Opus(), x, k) for kind, x in signals.items() for k in (13.2, 24.4)])
    for kind, x in signals.items():
        run_smdcodec = partial(codec.encode, x, RATE_HZ, 16.4, cbr=True)
        run_opus = partial(_run_opus_encoder, Opus(), x, 16.4, MAX_PACKET_BYTES, cbr=True)
        rows.append(_compare_speed(f"Encode {kind}, constant 16.4 kbit/s", run_smdcodec, run_opus))
    rows += [
        time_classification(kind, Opus(frame_ms=20), x, RATE_HZ) for kind, x in signals.items()
    ]
    return format_table(SPEED_HEADINGS, rows)


def _encode_in_chunks(samples: Floats, low_delay: bool) -> None:
    encoder = codec.Encoder(RATE_HZ, low_delay=low_delay)
    for chunk in samples.reshape(-1, FRAME_SAMPLES):
        encoder.push(chunk)


def _measure_tail_latency_ms(samples: Floats) -> float:
    encoder, times = codec.Encoder(RATE_HZ, low_delay=True), []
    for chunk in samples.reshape(-1, FRAME_SAMPLES):
        start = time.process_time()
        encoder.push(chunk)
        times.append(time.process_time() - start)
    return 1000 * float(np.percentile(times, 99.9))


def _run_analysis(samples: Floats, decider: str | None) -> None:
    analyser = Analyser(SEGMENT_FRAMES)
    discriminator = load_discriminator(decider) if decider else Forced(True)
    discriminator.reset(SEGMENT_FRAMES)
    for block in split_into_blocks(samples):
        discriminator.decide(analyser.push(block))


def _time_variants(x: Floats) -> dict[str, str]:
    encode, stereo = partial(codec.encode, x, RATE_HZ), soxr.resample(np.c_[x, x], RATE_HZ, 44_100)
    variants = {
        "Low delay": partial(encode, low_delay=True),
        "Streaming in chunks of 256": partial(_encode_in_chunks, x, False),
        "Both": partial(_encode_in_chunks, x, True),
        "Constant rate": partial(encode, cbr=True),
        "44.1 kHz stereo, coded as wideband mono": partial(
            codec.encode, stereo, 44_100, channels=1, bandwidth_khz=8
        ),
    }
    encode_forced = partial(encode, decider=Forced(codec.classify(x, RATE_HZ).is_speech))
    calls = encode, encode_forced, partial(_run_analysis, x, None), *variants.values()
    whole_s, forced_s, analysis_s, *variants_s = measure_cpu_seconds(*calls)
    return {
        f"{title}: share of the whole-array speed": f"{whole_s / seconds:.0%}"
        for title, seconds in zip(variants, variants_s, strict=True)
    } | {
        "Time that the discriminator adds": f"{whole_s / forced_s - 1:.1%}",
        "The same, had it an analysis of its own": f"{(whole_s + analysis_s) / forced_s - 1:.1%}",
        "99.9th-percentile low-delay frame": f"{_measure_tail_latency_ms(x):.2f} ms",
    }


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    signals = {}
    for kind in ("speech", "music"):
        items = islice(draw_excerpts(load_clips(arguments.corpus, kind), 8, seed=21), SECONDS // 8)
        signals[kind] = np.concatenate([normalise_level(item, -26) for _, item in items])
    speech, music = map(_time_variants, signals.values())
    rows = [[title, speech[title], music[title]] for title in speech]
    publish_tables(
        [
            build_opus_table(signals),
            format_table(["Encoding at 16.4 kbit/s", "Speech", "Music"], rows),
        ],
        arguments.write,
    )


if __name__ == "__main__":
    main()
