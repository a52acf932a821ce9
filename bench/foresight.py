"""Prints the closed loop's score minus that of `gru`, by hysteresis, look-ahead and setting.

It uses the fifth of the corpus that the closed loop was not fitted on, and the `metrics` extra.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from common import create_argument_parser, format_table, publish_tables
from scipy.stats import sem

from codec.bitstream.framing import ACELP, MDCT
from codec.encoder.mode_decision.registry import Decider, InLoopDecider
from codec.encoder.mode_decision.selection import load_default_params
from codec.encoder.packet_encoder import PacketEncoder, Packets
from codec.studies.perceptual import compute_score
from codec.training.decision.coding import Item, create_encoder, draw_items, read_clips
from smd.dsp.jit import Floats
from smd.registry import load_discriminator
from smd.training.corpus import list_recordings, split_recordings

KBPS, SECONDS = 13.2, 6
FIRST_TABLE = 7  # of docs/switching.md
KINDS = ("Speech, PESQ-WB", "Music, Zimtohrli", "Mixed, Zimtohrli")
SETTINGS = {
    "8 kbit/s": {"kbps": 8},
    "24.4 kbit/s": {"kbps": 24.4},
    "Constant rate": {"cbr": True},
    "Low delay": {"low_delay": True},
    "Low delay, constant rate": {"low_delay": True, "cbr": True},
}
type EncodeFunction = Callable[[Item], list[Packets]]


class SearchPath(NamedTuple):
    """One sequence of modes for the packets so far, with its encoder state."""

    cost_db: float
    packets: list[Packets]
    encoder: PacketEncoder

    def get_mode(self, packets_ago: int = 0) -> int:
        return int(self.packets[max(len(self.packets) - 1 - packets_ago, 0)].log["mode"][0])


def _extend_path(path: SearchPath, chunk: Floats, mode: int) -> SearchPath:
    """Encode `chunk` in `mode`, and add the closed loop's cost without hysteresis."""
    encoder = copy.deepcopy(path.encoder, {id(path.encoder.tables): path.encoder.tables})
    decision, params = encoder.encoders[0]["core"]["decision"], load_default_params()[0]
    decision["params"]["hysteresis"]["bias_db"] = 1e4 if mode == ACELP else -1e4
    closed_loop, criterion = decision["closed_loop"], params["criterion"]
    closed_loop["distortions"] = closed_loop["kbps"] = 0  # a CNG packet runs no trials
    packets = encoder.push(chunk)
    loss = np.interp(criterion["pesq_weight"], (0, 1), closed_loop["distortions"][mode])
    cost_db = (
        10
        / math.log(10)
        * loss
        * closed_loop["distortion_frames"]
        / (closed_loop["distortion_sum"] + 1e-6)
    )
    cost_db += criterion["db_per_kbps"] * closed_loop["kbps"][mode]
    return SearchPath(path.cost_db + cost_db, [*path.packets, packets], encoder)


def encode_with_lookahead(item: Item, lookahead_packets: int) -> list[Packets]:
    """Viterbi search with one encoder per mode. A mode is final after `lookahead_packets`."""
    encoder = create_encoder(item, InLoopDecider("closed-loop"), load_default_params()[0])
    samples = np.pad(item.samples, (0, encoder.delay_samples))
    ends = range(encoder.delay_samples, len(samples), encoder.packet_samples)
    paths, cost = [SearchPath(0.0, [], encoder)], attrgetter("cost_db")
    for chunk in np.split(samples, ends)[:-1]:
        extended_paths = (
            [_extend_path(path, chunk, mode) for path in paths] for mode in (ACELP, MDCT)
        )
        paths = sorted((min(candidates, key=cost) for candidates in extended_paths), key=cost)
        is_final = len(paths[0].packets) > lookahead_packets
        paths = [
            p
            for p in paths
            if not is_final or p.get_mode(lookahead_packets) == paths[0].get_mode(lookahead_packets)
        ]
    return paths[0].packets


def encode_causally(
    item: Item, decider: Decider, cbr: bool = False, **hysteresis: float
) -> list[Packets]:
    params = load_default_params().copy()[int(item.low_delay)]
    for name, value in hysteresis.items():
        params["hysteresis"][name] = value
    encoder = create_encoder(item, decider, params, cbr=cbr)
    return [encoder.push(item.samples), encoder.flush()]


def score_items(items: list[Item], encode: EncodeFunction) -> np.ndarray:
    """Return a row per item: its score, its kbit/s and its switches per minute."""
    rows = []
    for item in items:
        parts, metric = encode(item), "pesq" if item.is_speech else "zimtohrli"
        decoded = np.concatenate([part.decoded for part in parts])[: len(item.samples)]
        log = np.concatenate([part.log for part in parts])
        totals = log["bits"].sum() / 1000 / SECONDS, log["switched"].sum() * 60 / SECONDS
        rows.append((compute_score(metric, item.samples, decoded), *totals))
    return np.array(rows)


def _format_differences(differences: np.ndarray) -> str:
    differences = differences[np.isfinite(differences)]
    return f"{differences.mean():+z.3f} ± {sem(differences):.3f} ({np.median(differences):+z.3f})"


def format_row(title: str, results: np.ndarray, reference: np.ndarray) -> list[str]:
    differences, extra_kbps, _ = (results - reference).T
    cells = map(_format_differences, np.split(differences, len(KINDS)))
    return [title, *cells, f"{extra_kbps.mean():+z.2f}", f"{results[:, 2].mean():.0f}"]


def generate_hysteresis_rows(items: list[Item]) -> Iterator[list[str]]:
    loop = partial(encode_causally, decider=InLoopDecider("closed-loop"))
    encoders: dict[str, EncodeFunction] = {
        "One packet alone": partial(loop, trend_packets=0, switch_db_per_kbps=0),
        "With the cost of switching": partial(loop, trend_packets=0),
        "With the trend too: `closed-loop`": loop,
        "Waiting for 4 packets instead": partial(encode_with_lookahead, lookahead_packets=4),
    }
    reference = score_items(items, partial(encode_causally, decider=load_discriminator("gru")))
    for title, encode in encoders.items():
        yield format_row(title, score_items(items, encode), reference)


def generate_setting_rows(items: list[Item]) -> Iterator[list[str]]:
    for title, setting in SETTINGS.items():
        options = {"kbps": KBPS, "low_delay": False, "cbr": False} | setting
        cbr = options.pop("cbr")
        changed = [item._replace(**options) for item in items]
        runs = (
            score_items(changed, partial(encode_causally, decider=decider, cbr=cbr))
            for decider in (InLoopDecider("closed-loop"), load_discriminator("gru"))
        )
        yield format_row(title, *runs)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--clips", type=int, default=30, help="per class (default: 30)")
    arguments = parser.parse_args()
    clips = read_clips(split_recordings(list_recordings(arguments.corpus))[1])
    rng = np.random.default_rng(0)
    drawn = draw_items(clips, len(KINDS) * arguments.clips, SECONDS, False, rng)
    items = [item._replace(kbps=KBPS) for item in drawn]
    totals = ["More kbit/s", "Switches per min"]
    tables = [
        format_table(["The loop judges by", *KINDS, *totals], generate_hysteresis_rows(items)),
        format_table(["Setting", *KINDS, *totals], generate_setting_rows(items[::2])),
    ]
    publish_tables(tables, arguments.write, FIRST_TABLE)


if __name__ == "__main__":
    main()
