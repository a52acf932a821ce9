"""Scores the codec beside live Opus and AMR-WB, and prints the tables of docs/quality.md.

It needs the `metrics` extra, libopus (the system's, or SMDC_LIBOPUS), libvo-amrwbenc and
libopencore-amrwb.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import create_argument_parser, format_table, load_clips, publish_tables
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from peers import Opus, round_trip_amr_wb

import codec
from codec.studies.perceptual import METRICS, compute_score
from smd.dsp.jit import Floats
from smd.evaluation.trials import (
    draw_excerpts,
    make_alternating_trial,
    make_mixture_trials,
    normalise_level,
)
from smd.inputs import RATE_HZ

RATES_KBPS = (9.6, 13.2, 16.4, 24.4)
CURVE_KBPS = (8, *RATES_KBPS[:3], 20, 24.4, 28, 32)
MEDIAN_PESQ = "steadied"
METRICS_BY_KIND = {
    "speech": ("pesq", MEDIAN_PESQ, "zimtohrli"),
    "music": ("zimtohrli", "visqol"),
    "mixed": ("zimtohrli",),
}
TITLES = {name: metric.title for name, metric in METRICS.items()} | {
    MEDIAN_PESQ: "PESQ-WB, steadied"
}
SMDCODEC, LOW_DELAY = "smdcodec", "smdcodec, low delay, constant rate"
OPTIONS: dict[str, dict[str, Any]] = {
    SMDCODEC: {},
    LOW_DELAY: {"low_delay": True, "cbr": True},
    "forced ACELP": {"decider": "acelp"},
    "forced MDCT": {"decider": "mdct"},
}
CODECS = (SMDCODEC, "Opus", LOW_DELAY, "AMR-WB")


class Run(NamedTuple):
    codec_name: str
    kind: str
    kbps: float


type Results = dict[Run, dict[str, np.ndarray]]  # "kbps" and each metric, by item


def load_quality_items(corpus: Path) -> dict[str, list[Floats]]:
    """Return 16 speech, 16 music, 4 alternating and 4 speech-over-music items."""
    clips = {kind: load_clips(corpus, kind) for kind in ("speech", "music")}
    items = {
        kind: [
            normalise_level(item, -26)
            for _, item in islice(draw_excerpts(kind_clips, 8, seed=5), 16)
        ]
        for kind, kind_clips in clips.items()
    }
    items["mixed"] = [
        make_alternating_trial(*clips.values(), 4, seed)[0] for seed in (10, 12, 14, 16)
    ]
    items["mixed"] += [mix for mix, _ in make_mixture_trials(*clips.values(), 5, seed=7)][1:]
    return items


def _round_trip_items(run: Run, items: list[Floats]) -> Iterator[tuple[Floats, float]]:
    """Yield each item's decoded samples and its payload in kbit/s."""
    request_kbps = (
        Opus().find_request_kbps(items, run.kbps) if run.codec_name == "Opus" else run.kbps
    )
    for item in items:
        milliseconds = 1000 * len(item) / RATE_HZ
        if run.codec_name == "AMR-WB":
            yield round_trip_amr_wb(item, run.kbps)
        elif run.codec_name == "Opus":
            packets = Opus().encode(item, request_kbps)
            yield Opus().decode(packets), 8 * sum(map(len, packets)) / milliseconds
        else:
            encoded = codec.encode(item, RATE_HZ, run.kbps, **OPTIONS[run.codec_name])
            yield codec.decode(encoded.data)[0], encoded.log["bits"].sum() / milliseconds


def score_item(metric: str, reference: Floats, decoded: Floats) -> float:
    """MEDIAN_PESQ is the median of PESQ at five start offsets of a few milliseconds.

    PESQ sometimes misaligns an utterance and drops by 2; an offset changes its alignment.
    """
    if metric == MEDIAN_PESQ:
        offsets = (0, 16, 48, 96, 160)
        return float(np.median([score_item("pesq", reference[n:], decoded[n:]) for n in offsets]))
    return compute_score(metric, reference, decoded[: len(reference)])


def _list_metrics(run: Run) -> list[str]:
    """Only smdcodec and Opus are scored with the secondary metrics."""
    first, *others = METRICS_BY_KIND[run.kind]
    if run.codec_name not in CODECS or run.kbps not in RATES_KBPS:
        return [first]
    return [
        first,
        *(name for name in others if run.codec_name in CODECS[:2] or name == MEDIAN_PESQ),
    ]


def score_run(run: Run, items: list[Floats]) -> dict[str, np.ndarray]:
    decoded, kbps = zip(*_round_trip_items(run, items), strict=True)
    return {"kbps": np.array(kbps)} | {
        metric: np.array([score_item(metric, *pair) for pair in zip(items, decoded, strict=True)])
        for metric in _list_metrics(run)
    }


def _format_mean(values: np.ndarray, digits: int = 2) -> str:
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():.{digits}f} ± {error:.{digits}f}"


def build_tables(results: Results) -> list[str]:
    rates = [f"{kbps:g} kbit/s" for kbps in RATES_KBPS]
    scores, curves, payloads = [], [], []
    for kind, metrics in METRICS_BY_KIND.items():
        for metric in metrics:
            for codec_name in (
                c for c in CODECS if metric in _list_metrics(Run(c, kind, RATES_KBPS[0]))
            ):
                values = (results[Run(codec_name, kind, kbps)][metric] for kbps in RATES_KBPS)
                cells = [_format_mean(each, 3 if metric == "visqol" else 2) for each in values]
                scores.append([f"{kind.title()}, {TITLES[metric]}", codec_name, *cells])
        means = (results[Run(SMDCODEC, kind, kbps)][metrics[0]].mean() for kbps in CURVE_KBPS)
        curves.append([f"{kind.title()}, {TITLES[metrics[0]]}", *(f"{m:.2f}" for m in means)])
        means = (results[Run(SMDCODEC, kind, kbps)]["kbps"].mean() for kbps in RATES_KBPS)
        payloads.append([kind.title(), *(f"{mean:.2f}" for mean in means)])
    codecs, mode_rows = (SMDCODEC, "forced ACELP", "forced MDCT"), []
    for title, kind, count in (
        ("Speech", "speech", 16),
        ("Music", "music", 16),
        ("Alternating", "mixed", 4),
    ):
        metric = METRICS_BY_KIND[kind][0]
        cells = [
            _format_mean(results[Run(codec_name, kind, 13.2)][metric][:count])
            for codec_name in codecs
        ]
        mode_rows.append([f"{title}, {TITLES[metric]}", *cells])
    return [
        format_table(["Items and score", "Codec", *rates], scores, 2),
        format_table(["smdcodec at kbit/s", *(f"{kbps:g}" for kbps in CURVE_KBPS)], curves),
        format_table(["Mean payload", *rates], payloads),
        format_table(["At 13.2 kbit/s", "automatic", *codecs[1:]], mode_rows),
    ]


def draw_curves(results: Results, path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (kind, (metric, *_)) in zip(
        figure.subplots(1, 3), METRICS_BY_KIND.items(), strict=True
    ):
        for codec_name in CODECS:
            runs = [scores for run, scores in results.items() if run[:2] == (codec_name, kind)]
            kbps, values = ([scores[name] for scores in runs] for name in ("kbps", metric))
            errors = np.std(values, axis=1, ddof=1) / np.sqrt(len(values[0]))
            axes.errorbar(
                np.mean(kbps, axis=1), np.mean(values, axis=1), errors, marker=".", label=codec_name
            )
        axes.set(title=kind.title(), xlabel="payload, kbit/s", ylabel=TITLES[metric])
        axes.grid(alpha=0.3)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(CODECS), frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the rate-quality curves")
    arguments = parser.parse_args()
    items = load_quality_items(arguments.corpus)
    rates = dict.fromkeys(CODECS, RATES_KBPS) | {
        SMDCODEC: CURVE_KBPS,
        "forced ACELP": (13.2,),
        "forced MDCT": (13.2,),
    }
    runs = [
        Run(codec_name, kind, kbps)
        for codec_name in rates
        for kind in items
        for kbps in rates[codec_name]
    ]
    measured = Parallel(-1)(delayed(score_run)(run, items[run.kind]) for run in runs)
    results = dict(zip(runs, measured, strict=True))
    publish_tables(build_tables(results), arguments.write)
    if arguments.plot:
        draw_curves(results, arguments.plot)


if __name__ == "__main__":
    main()
