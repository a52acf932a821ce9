"""Measures `gru` beside Opus's classifier, and prints the tables of docs/discriminator.md.

    python bench/discriminators.py CORPUS [TABLE ...] [--model FILE] [--write PAGE]

CORPUS holds speech/, music/ and noise/. Opus is the system's libopus, or the one that
SMDC_LIBOPUS names. The `mixtures` table needs the `metrics` extra and is made only on request.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import create_argument_parser, format_table, load_clips, publish_tables
from scipy import signal

import codec
from codec.analysis.frames import analyse_signal
from codec.studies import perceptual
from codec.studies.evaluate.evaluated_deciders import EvaluatedDecider, decide_segments
from codec.studies.opus import OPUS, OPUS_ENCODER
from smd.discriminator import get_analysis_version
from smd.dsp.jit import Floats, Records
from smd.evaluation.metrics import compute_scores, count_correct, mark_correct, score_discriminator
from smd.evaluation.trials import (
    SPEECH_TO_MUSIC_DB,
    Clips,
    Flags,
    Trial,
    draw_excerpts,
    make_alternating_trial,
    make_mixture_trials,
    make_pure_trial,
    normalise_level,
)
from smd.gru.discriminator import PROBABILITY_FIELDS, Recurrent
from smd.gru.smoothing import smooth_decisions
from smd.inputs import RATE_HZ, SEGMENT_FRAMES, SEGMENT_SAMPLES
from smd.training.augment import convolve, db_to_gain, draw_looped_excerpt, draw_room_response

SEGMENT_MS = 1000 * SEGMENT_SAMPLES // RATE_HZ
type Table = Iterator[list[str]]  # the headings, then the rows


@dataclass
class Benchmark:
    speech: list[Floats]
    music: list[Floats]
    noise: list[Floats]
    model: Path | None

    def __post_init__(self) -> None:
        self.clips = Clips.from_arrays(self.speech), Clips.from_arrays(self.music)
        self.classes = {"speech": self.speech, "music": self.music}
        self.deciders = [EvaluatedDecider("gru", self.model), EvaluatedDecider(OPUS)]
        self.names = ["`gru`", self.deciders[1].name.capitalize()]


def format_percentages(values: Iterable[float]) -> list[str]:
    return [f"{value:.1f}" for value in values]


def compute_decisions(discriminator: Recurrent, samples: Floats) -> Records:
    discriminator.reset(SEGMENT_FRAMES)
    return discriminator.decide(analyse_signal(samples, get_analysis_version(discriminator)))


def measure_decision_scores(benchmark: Benchmark) -> Table:
    def wrap_decider(decider: EvaluatedDecider) -> Callable[[Floats], Flags]:
        return lambda samples: decide_segments([decider], [samples])[0]

    def wrap_stability(stability: float) -> Callable[[Floats], Flags]:
        discriminator = Recurrent(benchmark.model, stability=stability)
        return lambda samples: compute_decisions(discriminator, samples)["is_speech"]

    default = Recurrent(benchmark.model)
    decision_functions = {
        "`gru`": wrap_decider(benchmark.deciders[0]),
        "`gru`, low delay": wrap_decider(EvaluatedDecider("gru", benchmark.model, low_delay=True)),
        **{
            f"`--stability {stability}`": wrap_stability(stability)
            for stability in (0, 0.25, 0.75, 1)
        },
        "`--offline`": lambda x: smooth_decisions(compute_decisions(default, x), SEGMENT_FRAMES)[
            "is_speech"
        ],
        f"{benchmark.names[1]}'s classifier": wrap_decider(benchmark.deciders[1]),
        "The same, in its encoder": wrap_decider(EvaluatedDecider(OPUS_ENCODER)),
    }
    yield ["Decision", "Speech", "Music", "SvM (accuracy)", "SabM (reactivity)", "SoM (stability)"]
    for name, decide in decision_functions.items():
        yield [
            name,
            *format_percentages(
                score_discriminator(decide, benchmark.speech, benchmark.music).values()
            ),
        ]


def measure_robustness(benchmark: Benchmark) -> Table:
    rng = np.random.default_rng(0)
    telephone = signal.butter(8, [300, 3400], "bandpass", fs=RATE_HZ, output="sos")
    noises = cycle(benchmark.noise)

    def add_noise(samples: Floats, noise: Floats) -> Floats:
        return normalise_level(samples, -32) + normalise_level(noise, -47)

    conditions: dict[str, Callable[[Floats], Floats]] = {
        "As recorded": lambda x: x,
        "-20 dB": lambda x: x * db_to_gain(-20),
        "+10 dB, clipped": lambda x: np.clip(x * db_to_gain(10), -1, 1),
        "DC offset of 0.1": lambda x: x + 0.1,
        "300-3400 Hz": partial(signal.sosfilt, telephone),
        "White noise, 15 dB SNR": lambda x: add_noise(x, rng.standard_normal(len(x))),
        "Recorded noise, 15 dB SNR": lambda x: add_noise(
            x, draw_looped_excerpt(next(noises), rng, len(x))
        ),
        "Reverberation, 0.6 s, as loud as the direct sound": lambda x: convolve(
            x, draw_room_response(rng, 0.6, direct_db=0)
        ),
    }
    yield ["Condition", *benchmark.names]
    for condition, degrade in conditions.items():
        decider_counts: list[list] = [[] for _ in benchmark.deciders]
        for kind, clips in benchmark.classes.items():
            for clip in clips:
                decisions = decide_segments(benchmark.deciders, [degrade(clip).astype(np.float32)])
                for counts, is_speech in zip(decider_counts, decisions, strict=True):
                    counts += count_correct(make_pure_trial(clip, kind, 0)[1], is_speech)
        cells = (
            "{SvM:.2f} ({speech:.1f}, {music:.1f})".format(**compute_scores(counts))
            for counts in decider_counts
        )
        yield [condition, *cells]


def measure_drift(benchmark: Benchmark) -> Table:
    """Measure accuracy over one continuous hour, whose last minute repeats its first."""
    yield ["Accuracy on", "First minute", "Whole hour", "Last minute"]
    for kind, clips in zip(benchmark.classes, benchmark.clips, strict=True):
        # Each excerpt has 120 segments.
        excerpts = [x for _, x in islice(draw_excerpts(clips, 7.68, seed=0), 461)]
        minute = excerpts[:8]
        hour = [make_pure_trial(excerpt, kind, 0) for excerpt in excerpts + minute]
        is_speech = decide_segments(benchmark.deciders[:1], (samples for samples, _ in hour))[0]
        excerpt_decisions = is_speech.reshape(len(hour), -1)
        is_correct = np.array(
            [
                mark_correct(truth, row)
                for (_, truth), row in zip(hour, excerpt_decisions, strict=True)
            ]
        )
        is_scored = np.array([truth.is_scored for _, truth in hour])
        parts = slice(len(minute)), slice(None), slice(-len(minute), None)
        accuracies = (100 * is_correct[part].sum() / is_scored[part].sum() for part in parts)
        yield [kind.capitalize(), *format_percentages(accuracies)]


def measure_confusion(benchmark: Benchmark) -> Table:
    """Count the most probable class of each active segment after the warm-up."""
    discriminator = Recurrent(benchmark.model)
    mixes = [samples for samples, _ in make_mixture_trials(*benchmark.clips)]
    sounds = benchmark.classes | {"speech over music": mixes, "noise alone": benchmark.noise}
    yield ["Sound", *(f"`{field}`" for field in PROBABILITY_FIELDS)]
    for name, clips in sounds.items():
        counts = np.zeros(len(PROBABILITY_FIELDS))
        for clip in clips:
            rows = compute_decisions(discriminator, clip)[
                make_pure_trial(clip, name, 0)[1].is_scored
            ]
            predicted = np.argmax([rows[field] for field in PROBABILITY_FIELDS], axis=0)
            counts += np.bincount(predicted, minlength=len(PROBABILITY_FIELDS))
        yield [name.capitalize(), *format_percentages(100 * counts / counts.sum())]


def compute_reaction_times_ms(trial: Trial, is_speech: Flags, to_speech: bool) -> list[int]:
    """For each class change that needs a mode switch, return the active time until the switch."""
    _, truth = trial
    changes = np.flatnonzero(np.diff(truth.is_speech)) + 1
    times_ms = []
    for start, end in zip(changes, [*changes[1:], len(is_speech)], strict=True):
        if truth.is_speech[start] == to_speech != is_speech[start - 1]:
            is_correct = is_speech[start:end][truth.is_scored[start:end]] == to_speech
            times_ms.append(SEGMENT_MS * int(np.argmax([*is_correct, True])))
    return times_ms


def measure_reaction_times(benchmark: Benchmark) -> Table:
    trial = make_alternating_trial(*benchmark.clips)
    yield ["Change", *(f"{name}, ms" for name in benchmark.names)]
    decisions = decide_segments(benchmark.deciders, [trial[0]])
    for change, to_speech in (("Music to speech", True), ("Speech to music", False)):
        times_ms = (
            compute_reaction_times_ms(trial, is_speech, to_speech) for is_speech in decisions
        )
        yield [change, *("{:.0f}, {:.0f}".format(*np.percentile(t, [50, 95])) for t in times_ms)]


def measure_speed(benchmark: Benchmark) -> Table:
    """Measure the minimum CPU time of 200 calls, without the analysis. The encoder passes 256
    frames per call."""
    discriminator, frames = Recurrent(benchmark.model), analyse_signal(benchmark.speech[0])
    yield ["Frames per call", "Microseconds per frame"]
    for count in (4, 256):
        times_s = []
        for _ in range(200):
            start_s = time.process_time()
            discriminator.decide(frames[:count])
            times_s.append(time.process_time() - start_s)
        yield [str(count), f"{1e6 * min(times_s) / count:.2f}"]


def measure_mixture_quality(benchmark: Benchmark) -> Table:
    """Score forced ACELP minus forced MDCT at 13.2 kbit/s, on 12 mixtures per ratio."""
    metrics = {"zimtohrli": "Zimtohrli", "pesq": "PESQ-WB"}

    def score_mode(mix: Floats, mode: str) -> list[float]:
        decoded, _ = codec.decode(codec.encode(mix, RATE_HZ, kbps=13.2, decider=mode).data)
        return [perceptual.compute_score(metric, mix, decoded) for metric in metrics]

    ratio_count = len(SPEECH_TO_MUSIC_DB)
    mixes = (mix for mix, _ in make_mixture_trials(*benchmark.clips, 12 * ratio_count))
    differences = np.array(
        [np.subtract(score_mode(mix, "acelp"), score_mode(mix, "mdct")) for mix in mixes]
    )
    yield ["Speech over music, dB", *map(str, SPEECH_TO_MUSIC_DB)]
    for metric, metric_differences in zip(metrics.values(), differences.T, strict=True):
        yield [
            metric,
            *(
                f"{difference:+.2f}"
                for difference in np.nanmean(metric_differences.reshape(-1, ratio_count), axis=0)
            ),
        ]


TABLES = frozendict(  # in the page's order
    measures=measure_decision_scores,
    robustness=measure_robustness,
    confusion=measure_confusion,
    reaction=measure_reaction_times,
    drift=measure_drift,
    speed=measure_speed,
    mixtures=measure_mixture_quality,
)


def main() -> None:
    parser = create_argument_parser(__doc__.splitlines()[0])
    parser.add_argument(
        "tables", nargs="*", choices=TABLES, metavar="table", help=", ".join(TABLES)
    )
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    speech, music, noise = (
        [samples for index in range(len(clips.lengths)) for samples in clips.read_blocks(index)]
        for clips in (load_clips(arguments.corpus, kind) for kind in ("speech", "music", "noise"))
    )
    if not noise:
        parser.error(f"{arguments.corpus} needs a directory noise/ with audio files in it")
    benchmark = Benchmark(speech, music, noise, arguments.model)
    for name in arguments.tables or [*TABLES][:-1]:
        headings, *rows = TABLES[name](benchmark)
        publish_tables([format_table(headings, rows)], arguments.write, first=[*TABLES].index(name))
        print(flush=True)


if __name__ == "__main__":
    main()
