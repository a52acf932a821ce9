"""Suggests a known keyword or option for an unknown name. This module imports no NumPy."""

import difflib
from collections.abc import Collection

# Each line lists synonyms in order of preference: this codec's names, then other codecs'.
_SYNONYMS = [
    line.split()
    for line in (
        "kbps bitrate bit_rate bitrate_kbps target_bitrate target_kbps bps br kbit quality",
        "rate sample_rate sampling_rate sampling_frequency rate_hz frame_rate sr fs hz",
        "samples data inputs audio signal waveform wav pcm array x y input path file",
        "data stream encoded bitstream payload bytes packets",
        "channels mono stereo n_channels num_channels channel_count downmix ac",
        "bandwidth_khz bandwidth max_bandwidth cutoff lowpass",
        "cbr vbr hard_cbr constant_bitrate",
        "low_delay low_latency latency delay frame_size frame_ms frame_duration realtime",
        "expected_loss packet_loss packet_loss_perc loss loss_rate fec inband_fec redundancy",
        "decider deciders mode classifier discriminator application",
        "switch_penalty_db switch_penalty penalty",
        "start_s start begin offset seek ss",
        "end_s end stop until to duration",
        "min_duration_s min_duration min_length",
        "loss_seed seed random_state",
        "tags tag metadata",
        "cover picture artwork",
        "dtx use_dtx vad",
        "salvage recover ignore_errors",
        "workers jobs n_jobs num_workers max_workers threads processes",
        "force overwrite yes y",
        "keep_log log",
        "show_progress progress verbose",
        "output out outfile outdir output_dir output_directory",
    )
]


def _normalise_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def suggest_name(unknown_name: str, known_names: Collection[str]) -> str | None:
    """Return the synonym of `unknown_name` in `known_names`, or else the closest spelling."""
    known = {_normalise_name(name): name for name in known_names}
    targets = {name: name for name in known}
    for synonyms in _SYNONYMS:
        names = [*map(_normalise_name, synonyms)]
        if target := next((name for name in names if name in known), None):
            targets = dict.fromkeys(names, target) | targets
    matches = difflib.get_close_matches(_normalise_name(unknown_name), targets, n=1, cutoff=0.75)
    return known[targets[matches[0]]] if matches else None
