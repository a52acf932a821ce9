"""Scores the worst-case items beside live Opus, and prints the table of docs/worst-cases.md.

The corpus has speech/ in mono and music/ in stereo, at 48 kHz. It needs the `metrics` extra and
libopus (the system's, or SMDC_LIBOPUS).
"""

from itertools import product

import numpy as np
import zimtohrli
from common import create_argument_parser, format_table, publish_tables
from joblib import Parallel, delayed
from peers import ANY_BAND, Opus
from worst_case_items import PART_FRAMES, Item, compute_gain, generate_items

import codec
from codec.training.metrics import FULL_RATE_HZ

DEFAULT_KBPS = {1: 24.4, 2: 48.0}  # by channel count
RATE_FACTORS = {"Default": 1, "Twice that": 2}
SCORING_LEVEL_DBFS = -26.0
HEADINGS = ["Items", "Rate", "Item with the smallest lead", "Its lead over Opus"]
HEADINGS += ["Mean", "Worst", "Opus: mean", "Opus: worst"]


def score_worst_channel(item: Item, decoded: np.ndarray) -> float:
    """Zimtohrli of the item's last part, with each channel amplified to SCORING_LEVEL_DBFS."""
    decoded = decoded.ravel()[: item.samples.size].reshape(item.samples.shape)
    scores = []
    for reference, output in zip(
        item.samples[-PART_FRAMES:].T, decoded[-PART_FRAMES:].T, strict=True
    ):
        gain = compute_gain(reference, SCORING_LEVEL_DBFS)
        scores.append(zimtohrli.mos_from_signals(*np.float32([gain * reference, gain * output])))
    return min(scores)


def measure_item(item: Item, rate_factor: int) -> tuple[float, float]:
    """The scores of smdcodec and of Opus."""
    channel_count = item.samples.shape[1]
    kbps = rate_factor * DEFAULT_KBPS[channel_count]
    decoded, _ = codec.decode(codec.encode(item.samples, FULL_RATE_HZ, kbps).data)
    opus = Opus(FULL_RATE_HZ, channel_count, 20, ANY_BAND)
    packets = opus.encode(item.samples, opus.find_request_kbps([item.samples], kbps))
    return score_worst_channel(item, decoded), score_worst_channel(item, opus.decode(packets))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for drawing the clips and the noise")
    arguments = parser.parse_args()
    families: dict[str, list[Item]] = {}
    for item in generate_items(arguments.corpus, arguments.seed):
        families.setdefault(item.family, []).append(item)
    rows = []
    for (family, items), (rate, factor) in product(families.items(), RATE_FACTORS.items()):
        ours, opus = np.transpose(Parallel(-1)(delayed(measure_item)(i, factor) for i in items))
        index = np.argmin(ours - opus)
        scores = (f"{score:.2f}" for each in (ours, opus) for score in (each.mean(), each.min()))
        rows.append([family, rate, items[index].name, f"{ours[index] - opus[index]:+.2f}", *scores])
    publish_tables([format_table(HEADINGS, rows, 3)], arguments.write)


if __name__ == "__main__":
    main()
