"""Measures `smdc segment`, and prints the tables of docs/segment.md.

    python bench/segmenter.py CORPUS [TABLE ...] [--model FILE] [--write PAGE]

CORPUS holds speech/, music/ and noise/. Its manifest marks singing, by `yes` under `vocals` or by
the genre `sung`. The `speed` table always uses the default model, and writes 10 hours of audio.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import create_argument_parser, format_table, measure_process, publish_tables

import codec
from codec.analysis.frames import analyse_signal
from codec.analysis.preprocessing import Preprocessor
from codec.api.segmenting import ROW_S, compute_class_probabilities
from codec.io.audio import read_mono_16k
from smd.dsp.jit import Floats
from smd.evaluation.trials import normalise_level
from smd.gru.discriminator import PROBABILITY_FIELDS
from smd.inputs import RATE_HZ, SEGMENT_SAMPLES
from smd.model_file import read_model
from smd.segmenter import DEFAULT_MIN_DURATION_S, LABELS
from smd.segmenter.boundary_search import BOUNDARY_COST, find_intervals
from smd.segmenter.stream import INACTIVE_ODDS, OfflineClassifier, read_network
from smd.training.augment import augment_audio, db_to_gain
from smd.training.broadcasts import BroadcastGenerator
from smd.training.corpus import list_recordings, read_manifest
from smd.training.programmes import Clip

SEEDS = range(9, 14)
type Table = Iterator[list[str]]  # the headings, then the rows
type Labels = np.ndarray  # indices into LABELS


@dataclass
class Benchmark:
    clips: list[Clip]
    sung_clips: list[Floats]
    model: Path | None
    boundary_cost: float
    inactive_odds: float

    def get_clips(self, kind: str) -> list[Floats]:
        return [samples for recording, samples in self.clips if recording.kind == kind]

    def _segment_probabilities(self, probabilities: Floats) -> Labels:
        intervals = find_intervals(
            probabilities, DEFAULT_MIN_DURATION_S / ROW_S, self.boundary_cost
        )
        return np.repeat([p.index for p in intervals], [p.end - p.start for p in intervals])

    def predict_labels(self, samples: Floats) -> Labels:
        """Return one label per 64 ms."""
        network = read_network(read_model(self.model)) if self.model else None
        classifier = OfflineClassifier(network, self.inactive_odds)
        return self._segment_probabilities(
            compute_class_probabilities([samples], Preprocessor(RATE_HZ), classifier)
        )

    def predict_baseline_labels(self, samples: Floats) -> Labels:
        """Apply the same boundary search to the probabilities of `gru` alone."""
        cues = codec.classify(samples, RATE_HZ).cues
        return self._segment_probabilities(
            np.stack([cues[cue] for cue in PROBABILITY_FIELDS], axis=1)
        )


def generate_broadcast(benchmark: Benchmark, seed: int) -> tuple[Floats, Labels]:
    """Return 24 scenes (8 to 45 s, or 4 s of white noise) and the label of each second."""
    rng = np.random.default_rng(seed)

    def concatenate_clips(kind: str, size: int, level_db: float) -> Floats:
        clips = benchmark.get_clips(kind)
        order = rng.permutation(len(clips))[:12]
        return np.resize(np.concatenate([normalise_level(clips[k], level_db) for k in order]), size)

    scenes, truth, label = [], [], "inactive"
    for _ in range(24):
        label = str(rng.choice([other for other in LABELS[:3] * 2 + LABELS[3:] if other != label]))
        seconds = 4 if label == "inactive" else int(rng.integers(8, 46))
        scene = rng.normal(0, db_to_gain(-65), seconds * RATE_HZ)
        if "speech" in label:
            scene += concatenate_clips("speech", len(scene), -26)
        if "music" in label:
            scene += concatenate_clips(
                "music", len(scene), -26 - rng.uniform(8, 16) * ("speech" in label)
            )
        scenes.append(scene.astype(np.float32))
        truth += [LABELS.index(label)] * seconds
    return np.concatenate(scenes), np.array(truth)


def _find_boundaries(labels: Labels) -> np.ndarray:
    return np.flatnonzero(np.diff(labels)) + 1


def measure_broadcasts(benchmark: Benchmark) -> Table:
    yield ["", "Seconds right, %", "Worst show", "Segments", "True ones", "Boundary error, s"]
    programmes = [generate_broadcast(benchmark, seed) for seed in SEEDS]
    for name, predict in (
        ("`segment`", benchmark.predict_labels),
        ("`gru`, cut alike", benchmark.predict_baseline_labels),
    ):
        is_correct, errors_s, segment_count = [], [], 0
        for samples, truth in programmes:
            labels = predict(samples)
            is_correct.append(labels[((np.arange(len(truth)) + 0.5) / ROW_S).astype(int)] == truth)
            errors_s += [
                abs(ROW_S * _find_boundaries(labels) - boundary_s).min()
                for boundary_s in _find_boundaries(truth)
            ]
            segment_count += len(_find_boundaries(labels)) + 1
        accuracies = np.concatenate(is_correct).mean(), min(map(np.mean, is_correct))
        counts = segment_count, len(errors_s) + len(programmes)
        errors = "{:.2f}, {:.2f}".format(*np.percentile(errors_s, [50, 90]))
        yield [
            name,
            *(f"{100 * accuracy:.1f}" for accuracy in accuracies),
            *map(str, counts),
            errors,
        ]


def _format_label_percentages(labels: Sequence[Labels]) -> list[str]:
    counts = np.bincount(np.concatenate(labels), minlength=len(LABELS))
    return [f"{100 * count / counts.sum():.1f}" for count in counts]


def measure_classes(benchmark: Benchmark) -> Table:
    """Segment each clip as a separate recording."""
    rng, length = np.random.default_rng(0), 250 * SEGMENT_SAMPLES
    generator = BroadcastGenerator(benchmark.clips, analyse_signal, rng)

    def synthesise_music(style: str) -> list[Floats]:
        return [normalise_level(generator.draw_music(length, style), -26) for _ in range(40)]

    sounds = {
        ("Speech", "speech"): benchmark.get_clips("speech"),
        ("Speech, degraded", "speech"): [
            augment_audio(clip, rng, benchmark.get_clips("noise"))
            for clip in benchmark.get_clips("speech")
        ],
        ("Music", "music"): benchmark.get_clips("music"),
        ("Of that, sung", "music"): benchmark.sung_clips,
        ("Imitated half-spoken song", "music"): synthesise_music("half_spoken"),
        ("Imitated rap", "music"): synthesise_music("rap"),
        ("Noise alone", "inactive"): benchmark.get_clips("noise"),
    }
    yield ["Sound", "Minutes", *(f"`{label}`" for label in LABELS), "Right by `gru`, cut alike"]
    for (name, label), clips in sounds.items():
        minutes = f"{sum(map(len, clips)) / RATE_HZ / 60:.1f}"
        baseline_accuracy = _format_label_percentages(
            [*map(benchmark.predict_baseline_labels, clips)]
        )[LABELS.index(label)]
        yield [
            name,
            minutes,
            *_format_label_percentages([*map(benchmark.predict_labels, clips)]),
            baseline_accuracy,
        ]


def measure_speed(benchmark: Benchmark) -> Table:
    """The Python time is the minimum of three warm calls."""
    yield ["Audio", "`codec.segment`", "Times real time", "`smdc segment`"]
    programme = generate_broadcast(benchmark, SEEDS[0])[0]
    cases = {"1 s": 1, "1 min": 60, "1 h": 3600, "10 min, 44.1 kHz stereo": 600, "10 h": 36_000}
    for name, seconds in cases.items():
        samples, rate_hz = np.resize(programme, min(seconds, 3600) * RATE_HZ), RATE_HZ
        if "stereo" in name:
            samples, rate_hz = np.outer(soxr.resample(samples, RATE_HZ, 44_100), [1, 0.7]), 44_100
        samples, cells, times_s = samples.astype(np.float32), ["", ""], []
        for _ in range(3 * (seconds <= 3600)):
            start_s = time.process_time()
            codec.segment(samples, rate_hz)
            times_s.append(time.process_time() - start_s)
            cells = [f"{1000 * min(times_s):,.0f} ms", f"{seconds / min(times_s):,.0f}"]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "show.wav")
            with soundfile.SoundFile(path, "w", rate_hz, samples.ndim, "PCM_16") as file:
                for _ in range(-(-seconds // 3600)):
                    file.write(samples)
            usage = measure_process(["-m", "codec.cli", "segment", "-q", str(path)])
            yield [name, *cells, f"{usage.cpu_s:.2f} s, {int(usage.peak_mb)} MB"]


TABLES = frozendict(  # in the page's order
    shows=measure_broadcasts, classes=measure_classes, speed=measure_speed
)


def main() -> None:
    parser = create_argument_parser(__doc__.splitlines()[0])
    parser.add_argument(
        "tables", nargs="*", choices=TABLES, metavar="table", help=", ".join(TABLES)
    )
    parser.add_argument("--model", type=Path)
    parser.add_argument("--cut-cost", type=float, default=BOUNDARY_COST, metavar="ROWS")
    parser.add_argument("--inactive-odds", type=float, default=INACTIVE_ODDS, metavar="FACTOR")
    arguments = parser.parse_args()
    clips = [(r, read_mono_16k(r.path)) for r in list_recordings(arguments.corpus)]
    manifest = read_manifest(arguments.corpus)
    sung_clips = [
        samples
        for recording, samples in clips
        if recording.genre == "sung"
        or manifest.get(recording.path.resolve(), {}).get("vocals") == "yes"
    ]
    benchmark = Benchmark(
        clips, sung_clips, arguments.model, arguments.cut_cost, arguments.inactive_odds
    )
    for name in arguments.tables or TABLES:
        headings, *rows = TABLES[name](benchmark)
        publish_tables(
            [format_table(headings, rows)], arguments.write, first=1 + [*TABLES].index(name)
        )
        print(flush=True)


if __name__ == "__main__":
    main()
