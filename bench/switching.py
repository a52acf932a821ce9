"""Prints the tables of docs/switching.md: python bench/switching.py CORPUS FULL_BAND_CORPUS

Both hold speech/ and music/, the second at 48 kHz. The scores need the `metrics` extra.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, stdev

import soundfile
from common import create_argument_parser, format_table, publish_tables
from full_band import load_full_band_items
from quality import MEDIAN_PESQ, load_quality_items, score_item

import codec
from codec.studies.accumulators import Row
from codec.studies.compare.results import Comparison
from codec.studies.overhead.results import Overhead
from codec.studies.perceptual import METRICS
from codec.training.metrics import FULL_RATE_HZ
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

KBPS, FULL_BAND_KBPS = 13.2, {"speech": 16.4, "music": 32, "mixed": 32}
PACKETS_MS = (64, 16)
DECIDERS = ("closed-loop", "gru", "fuchs", "snr-loop", "snr-estimate", "acelp", "mdct")
SWITCHING_DECIDERS = ("closed-loop", "gru", "snr-loop")
PERIODS_MS = (16, 64, 576)


@contextmanager
def _write_temporary_clips(clips: list[Floats], rate_hz: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        for index, clip in enumerate(clips):
            soundfile.write(Path(directory, f"{index:02}.wav"), clip, rate_hz, "FLOAT")
        yield directory


def _filter_rows(rows: Iterable[Row], **expected: object) -> list[Row]:
    return [row for row in rows if expected.items() <= row.items()]


def _format_mean(differences: list[float], digits: int = 3) -> str:
    standard_error = stdev(differences) / len(differences) ** 0.5
    return f"{mean(differences):+z.{digits}f} ± {standard_error:.{digits}f}"


def _format_difference(
    study: Comparison, packet_ms: int, decider: str, measure: str, digits: int
) -> str:
    """Format `decider` minus the closed loop: the mean over the clips and its standard error."""
    rows = (
        _filter_rows(study.files, packet_ms=packet_ms, decider=d) for d in (decider, "closed-loop")
    )
    pairs = ((result[measure], reference[measure]) for result, reference in zip(*rows, strict=True))
    differences = [
        result - reference for result, reference in pairs if None not in (result, reference)
    ]
    return _format_mean(differences, digits)


def _generate_comparison_rows(
    studies: dict[str, Comparison], packet_ms: int
) -> Iterator[list[str]]:
    for signal_class, study in studies.items():
        [metric] = METRICS.keys() & study.totals[0].keys()
        for index, row in enumerate(_filter_rows(study.totals, packet_ms=packet_ms)):
            name = row["decider"]
            yield [
                "" if index else signal_class,
                f"`{name}`",
                f"{row['kbps']:.1f}",
                *(
                    f"**{row[key]:.{digits}f}**"
                    if name == "closed-loop"
                    else _format_difference(study, packet_ms, name, key, digits)
                    for key, digits in ((metric, 3), ("weighted_snr_db", 2))
                ),
                *(f"{row[key]:.0f}" for key in ("agreement_percent", "acelp_percent")),
                f"{row['switches_per_min']:.0f}",
            ]


def build_median_pesq_table(speech: list[Floats]) -> str:
    scores = {}
    for name in SWITCHING_DECIDERS:
        streams = (codec.encode(item, RATE_HZ, KBPS, name).data for item in speech)
        pairs = zip(speech, map(codec.decode, streams), strict=True)
        scores[name] = [score_item(MEDIAN_PESQ, item, decoded) for item, (decoded, _) in pairs]
    reference, *others = scores.values()
    differences = ([a - b for a, b in zip(result, reference, strict=True)] for result in others)
    row = [
        "Speech, PESQ-WB, steadied",
        f"**{mean(reference):.3f}**",
        *map(_format_mean, differences),
    ]
    return format_table(["", *(f"`{name}`" for name in scores)], [row])


def _generate_cpu_rows(studies: dict[str, Comparison]) -> Iterator[list[str]]:
    totals = [row for study in studies.values() for row in study.totals]
    for packet_ms in PACKETS_MS:
        cpu_s = {
            name: sum(
                row["cpu_s"] for row in _filter_rows(totals, packet_ms=packet_ms, decider=name)
            )
            for name in DECIDERS
        }
        both_s = cpu_s["acelp"] + cpu_s["mdct"]
        yield [f"{packet_ms} ms", *(f"{cpu_s[name] / both_s:.2f}" for name in DECIDERS)]


def _generate_cost_rows(studies: dict[str, Overhead]) -> Iterator[list[str]]:
    for packet_ms in PACKETS_MS:
        for signal_class in ("Speech", "Music"):
            for row in _filter_rows(studies[signal_class].directions, packet_ms=packet_ms):
                yield [
                    f"{packet_ms} ms",
                    signal_class,
                    row["direction"],
                    *(f"{row[key]:z.0f}" for key in ("explicit_bits", "hidden_bits")),
                    f"{row['total_bits']:z.0f} ± {row['total_error_bits']:.0f}",
                    "over 570" if row["recovery_ms"] is None else row["recovery_ms"],
                    f"{row['break_even_db_s']:z.3f}",
                ]


def _generate_overhead_rows(studies: dict[str, Overhead]) -> Iterator[list[str]]:
    for packet_ms in PACKETS_MS:
        columns = [
            _filter_rows(study.deciders + study.sweep, packet_ms=packet_ms)
            for study in studies.values()
        ]
        for rows in zip(*columns, strict=True):
            name, period_ms = rows[0].get("decider"), rows[0].get("period_ms")
            title = f"`{name}`" if name else f"Forced, every {period_ms} ms"
            yield [f"{packet_ms} ms", title, *(f"{row['total_percent']:z.2f}" for row in rows)]


def build_tables(corpus: Path, full_band_corpus: Path) -> list[str]:
    comparisons, full_band, overheads = {}, {}, {}
    wideband = load_quality_items(corpus)
    for kind, clips in wideband.items():
        options = {"kbps": KBPS, "low_delay": "both", "workers": 1}
        with _write_temporary_clips(clips, RATE_HZ) as directory:
            metric = "pesq" if kind == "speech" else "zimtohrli"
            comparisons[kind.title()] = codec.compare(
                directory, deciders=DECIDERS, metrics=metric, **options
            )
            overheads[kind.title()] = codec.overhead(
                directory, deciders=SWITCHING_DECIDERS, periods_ms=PERIODS_MS, **options
            )
    items = load_full_band_items(full_band_corpus)
    for kind, kbps in FULL_BAND_KBPS.items():
        with _write_temporary_clips(items[kind], FULL_RATE_HZ) as directory:
            full_band[kind.title()] = codec.compare(
                directory, kbps=kbps, deciders=SWITCHING_DECIDERS, metrics="zimtohrli", workers=1
            )
    comparison_headings = ["Material", "Decider", "kbit/s", "Perceptual score", "Weighted SNR, dB"]
    comparison_headings += ["Agrees, %", "ACELP, %", "Switches per min"]
    cost_headings = [
        "Packets",
        "Material",
        "Direction",
        "Explicit, bits",
        "Hidden, bits",
        "Total, bits",
    ]
    cost_headings += ["Recovery, ms", "Break-even, dB s"]
    return [
        format_table(comparison_headings, _generate_comparison_rows(comparisons, PACKETS_MS[0]), 2),
        build_median_pesq_table(wideband["speech"]),
        format_table(comparison_headings, _generate_comparison_rows(comparisons, PACKETS_MS[1]), 2),
        format_table(comparison_headings, _generate_comparison_rows(full_band, PACKETS_MS[0]), 2),
        format_table(
            ["Packets", *(f"`{name}`" for name in DECIDERS)], _generate_cpu_rows(comparisons), 1
        ),
        format_table(cost_headings, _generate_cost_rows(overheads), 3),
        format_table(["Packets", "Decider", *overheads], _generate_overhead_rows(overheads), 2),
    ]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("full_band_corpus", type=Path, help="the same at 48 kHz")
    arguments = parser.parse_args()
    publish_tables(build_tables(arguments.corpus, arguments.full_band_corpus), arguments.write)


if __name__ == "__main__":
    main()
