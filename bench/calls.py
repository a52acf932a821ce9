"""Scores calls that lose packets beside live Opus, and prints the tables of docs/calls.md.

It needs the `metrics` extra and libopus (the system's, or SMDC_LIBOPUS). Opus gets its best setting
in each cell. That search takes most of the time, and `--only smdcodec` skips it.
"""

import re
from pathlib import Path

import numpy as np
from call_trials import LOSS_CONDITIONS, ItemSet, describe_setting, find_best_opus
from common import create_argument_parser, format_table, publish_tables
from joblib import Parallel, delayed
from peers import ANY_BAND, Opus
from quality import load_quality_items

import codec
from codec.deciders.fixed import Forced
from codec.io.audio import read_mono_16k
from codec.studies.perceptual import compute_score
from codec.training.full_band import read_clips
from codec.training.metrics import FULL_RATE_HZ
from smd.dsp.jit import Floats
from smd.inputs import FRAME_SAMPLES, RATE_HZ

KBPS, STEREO_KBPS = 24.4, 64
LOSS_OFFSETS = {"No loss": None, "Just before": -1, "On it": 0, "Just after": 1, "Far from it": 15}
PACKETS_PER_MODE = 31
SCORE_HEADINGS = ["Input and score", "Codec", *LOSS_CONDITIONS, "Payload, kbit/s"]
SECTION_HEADING = "## Beside Opus"
OPUS_TABLE_COUNT = 2  # they come first in that section
Packets = list[bytes | None]  # joblib cannot pickle a `type` statement of the main script


def encode_packets(item: Floats, rate_hz: int, kbps: float, **options: object) -> Packets:
    sender = codec.PacketSender(rate_hz, kbps, low_delay=True, **options)
    return sender.push(item) + sender.flush()


def decode_packets(packets: Packets, lost: np.ndarray, rate_hz: int) -> Floats:
    receiver = codec.PacketReceiver(rate_hz, low_delay=True)
    received = [None if is_lost else packet for packet, is_lost in zip(packets, lost, strict=True)]
    pairs = zip(received, [*received[1:], None], strict=True)
    parts = [receiver.push(packet, following=following) for packet, following in pairs]
    return np.concatenate([*parts, receiver.flush()])[receiver.delay_samples :]


def measure_smdcodec(item_set: ItemSet, expected_loss: float) -> list[str]:
    """Return the mean score in each loss condition, and then the payload in kbit/s."""
    rate_hz, cells = item_set.rate_hz, []
    streams = [
        encode_packets(item, rate_hz, item_set.kbps, expected_loss=expected_loss)
        for item in item_set.items
    ]
    for condition in LOSS_CONDITIONS.values():
        decoded = (
            decode_packets(packets, condition.draw_losses(len(packets), seed), rate_hz)
            for seed, packets in enumerate(streams)
        )
        cells.append(np.mean([item_set.score_item(*each) for each in enumerate(decoded)]))
    return [f"{cell:.2f}" for cell in (*cells, item_set.compute_payload_kbps(streams))]


def score_losses_near_switch(items: list[Floats], to_speech: bool) -> list[str]:
    """The mode alternates every 0.5 s, and one packet is lost near every second switch."""
    rows = []
    for item in items:
        decider = Forced([not to_speech] * PACKETS_PER_MODE + [to_speech] * PACKETS_PER_MODE)
        packets = encode_packets(item, RATE_HZ, KBPS, decider=decider)
        offsets = np.arange(len(packets)) % (2 * PACKETS_PER_MODE) - PACKETS_PER_MODE
        decoded = (
            decode_packets(packets, offsets == offset, RATE_HZ) for offset in LOSS_OFFSETS.values()
        )
        rows.append([compute_score("pesq", item, each[: len(item)]) for each in decoded])
    return [f"{mean:.2f}" for mean in np.mean(rows, axis=0)]


def measure_pause_kbps(speech: list[Floats], noise: Floats) -> np.ndarray:
    """Return the bitrate of a file, a call and a call with DTX, over the last 5 s of 6 s of noise
    at -60 dBFS after speech."""
    rows, first = [], 9 * RATE_HZ // FRAME_SAMPLES
    for item in speech[:4]:
        samples = np.resize(noise / noise.std() / 1000, 14 * RATE_HZ).astype(np.float32)
        samples[: len(item)] += item
        log = codec.encode(samples, RATE_HZ, KBPS).log
        calls = (encode_packets(samples, RATE_HZ, KBPS, dtx=dtx)[first:] for dtx in (False, True))
        bits = [8 * sum(map(len, filter(None, packets))) for packets in calls]
        rows.append(np.array([log["bits"][log["time_s"] >= 9].sum(), *bits]) / 5000)
    return np.mean(rows, axis=0)


def build_smdcodec_tables(item_sets: list[ItemSet], noise_directory: Path) -> list[str]:
    """The scores under loss, the scores around a switch, and the rates in a pause."""
    speech = item_sets[0]
    runs = [(speech, 0.0), (speech, 0.1), *((item_set, 0.0) for item_set in item_sets[1:])]
    measured = Parallel(-1)(delayed(measure_smdcodec)(*run) for run in runs)
    rows = [
        [item_set.title, f"smdcodec, `expected_loss={loss}`" if loss else "smdcodec", *cells]
        for (item_set, loss), cells in zip(runs, measured, strict=True)
    ]
    switches = [
        [title, *score_losses_near_switch(speech.items, to_speech)]
        for title, to_speech in (("To the MDCT", False), ("To ACELP", True))
    ]
    white = np.random.default_rng(0).normal(size=14 * RATE_HZ)
    noises = [*map(read_mono_16k, sorted(noise_directory.glob("*.flac")))]
    recorded = np.percentile(
        [measure_pause_kbps(speech.items, noise) for noise in noises], [50, 100], axis=0
    )
    titles = "White noise", f"{len(noises)} recorded noises: the median", "The highest of them"
    pauses = zip(titles, [measure_pause_kbps(speech.items, white), *recorded], strict=True)
    return [
        format_table(SCORE_HEADINGS, rows, 2),
        format_table(["Switch, PESQ-WB", *LOSS_OFFSETS], switches),
        format_table(
            ["Pause, kbit/s", "File", "Call", "`dtx=True`"],
            ([title, *(f"{k:.1f}" for k in row)] for title, row in pauses),
        ),
    ]


def build_opus_tables(item_sets: list[ItemSet]) -> list[str]:
    """The setting that was chosen for each cell, and the scores."""
    speech, music, stereo = item_sets
    mono = Opus(frame_ms=20)
    runs = [
        (speech, mono, False),
        (speech, mono._replace(fec=True), False),
        (music, mono, True),
        (stereo, mono._replace(rate_hz=FULL_RATE_HZ, channels=2, bandwidth=ANY_BAND), True),
    ]
    # The slowest run starts first.
    measured = Parallel(-1)(delayed(find_best_opus)(*run) for run in runs[::-1])[::-1]
    setting_rows, score_rows = [], []
    for (item_set, base, _), results in zip(runs, measured, strict=True):
        names = item_set.title, "Opus with FEC" if base.fec else "Opus"
        settings, scores, payloads_kbps = zip(*results, strict=True)
        payload_range = f"{min(payloads_kbps):.2f} to {max(payloads_kbps):.2f}"
        setting_rows.append([*names, *map(describe_setting, settings)])
        score_rows.append([*names, *(f"{each:.2f}" for each in scores), payload_range])
    headings = SCORE_HEADINGS[:-1]
    return [
        format_table(headings, setting_rows, len(headings)),
        format_table(SCORE_HEADINGS, score_rows, 2),
    ]


def count_preceding_tables(page: Path) -> int:
    text = page.read_text("utf-8")
    return len(re.findall(r"(?m)(?:^\|.*\n)+", text[: text.index(SECTION_HEADING)]))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("full_band", type=Path, help="a directory with stereo music/ at 48 kHz")
    parser.add_argument(
        "--only", choices=("smdcodec", "opus"), help="leave the other codec's tables unchanged"
    )
    parser.add_argument("--items", type=int, metavar="COUNT", help="use only the first items")
    arguments = parser.parse_args()
    first = count_preceding_tables(arguments.write) if arguments.write else 0
    items, subset = load_quality_items(arguments.corpus), slice(arguments.items)
    stereo = read_clips(arguments.full_band, "music")[subset]
    item_sets = [
        ItemSet("Speech, PESQ-WB", items["speech"][subset], "pesq", RATE_HZ, KBPS, 2),
        ItemSet("Music, Zimtohrli", items["music"][subset], "zimtohrli", RATE_HZ, KBPS, 4),
        ItemSet("Stereo music, Zimtohrli", stereo, "zimtohrli", FULL_RATE_HZ, STEREO_KBPS, 4),
    ]
    if arguments.only != "smdcodec":
        publish_tables(build_opus_tables(item_sets), arguments.write, first)
    if arguments.only != "opus":
        tables = build_smdcodec_tables(item_sets, arguments.corpus / "noise")
        publish_tables(tables, arguments.write, first + OPUS_TABLE_COUNT)


if __name__ == "__main__":
    main()
