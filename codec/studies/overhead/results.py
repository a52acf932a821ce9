"""The results of `overhead`: data rows, formatted tables, charts and the finding."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from codec.encoder.mode_decision.registry import FORCED_DECIDERS
from codec.studies.accumulators import (
    Accumulators,
    Row,
    compute_percent,
    compute_ratio,
    compute_standard_error,
)
from codec.studies.decider_set import DeciderSet
from codec.studies.encode_session import Setting, compute_switching_columns, filter_rows
from codec.studies.presentation import Chart, Column, Panel, Table
from codec.studies.results import RecordingResult, Study
from smd.inputs import RATE_HZ

STEP_SAMPLES = 128
PROFILE_STEPS = np.arange(-8, 24)  # relative to the switch
RECOVERY_TOLERANCE_DB = 0.1
_DIRECTIONS = frozendict(mdct="ACELP to MDCT", acelp="MDCT to ACELP")  # by the new mode
_RECOVERY_TABLE_PACKETS = 4

_DIRECTION = Column("direction", "Direction")
_SWITCHES = Column("switches", "Switches", ",d")
_SWITCH_RATE = Column("switches_per_min", "Switches (per min)", ".1f")
_TIME = Column("time_ms", "After the switch (ms)", "d")
_EXTRA_BITS = Column("extra_bits", "Extra (bits)", "+z.1f")
_SNR_CHANGE = Column("snr_change_db", "SNR change (dB)", "+z.2f")
_WEIGHTED_CHANGE = Column("weighted_snr_change_db", "Weighted (dB)", "+z.2f")
_PERIOD = Column("period_ms", "Period (ms)", ",d")
_SWEEP_COST = Column("total_percent", "At equal quality (% of rate)", "+z.2f")
_COSTS = [
    _DIRECTION,
    _SWITCHES,
    Column("explicit_bits", "Explicit (bits)", ".1f"),
    Column("hidden_bits", "Hidden (bits)", "z.1f"),
    Column("total_bits", "Total (bits)", "z.1f"),
    Column("total_error_bits", "Error (bits)", ".1f"),
    Column("recovery_ms", "Recovery (ms)", "d"),
    Column("break_even_db_s", "Break-even (dB s)", "z.3f"),
]
_SWEEP = [
    _PERIOD,
    _SWITCH_RATE,
    Column("transition_percent", "Explicit (% of rate)", ".2f"),
    Column("extra_percent", "Extra (% of rate)", "+z.2f"),
    _SNR_CHANGE,
    _WEIGHTED_CHANGE,
    _SWEEP_COST,
]
_DECIDER_OVERHEAD = [
    Column("decider", "Decider"),
    _SWITCHES,
    _SWITCH_RATE,
    Column("transition_percent", "Explicit (% of rate)", ".3f"),
    Column("hidden_percent", "Hidden (% of rate)", "z.3f"),
    Column("total_percent", "Total (% of rate)", "z.3f"),
    Column("bits_per_switch", "Per switch (bits)", "z.0f"),
]
_GLOSSARY = {
    "Explicit cost": "The bits that a packet spends on the transition itself.",
    "Hidden cost": "The bits that would compensate every other effect of a switch, until the "
    "new mode has recovered.",
    "A negative cost": "The packets after those switches happened to code better than with no "
    "switch. Over few switches that is chance.",
    "Weighted SNR": "The SNR of each 16 ms, with noise weighted less where the signal masks it.",
    "Break-even": "The gain in weighted SNR, times its duration, that pays for one switch.",
}


def _iter_directions(setting: Setting, sums: Accumulators) -> Iterator[tuple[Row, Accumulators]]:
    """Yield the key columns and accumulators of each direction that has a measured switch."""
    for mode, direction in _DIRECTIONS.items():
        if (direction_sums := sums["directions"][mode])["switches"]:
            yield setting.columns | {"direction": direction}, direction_sums


def _make_cost_rows(setting: Setting, sums: Accumulators) -> Iterator[Row]:
    for key_columns, direction_sums in _iter_directions(setting, sums):
        switch_count, cost_bits = (
            direction_sums["switches"],
            sum(direction_sums["bits"]) + sum(direction_sums["quality_bits"]),
        )
        recovered_indices = np.flatnonzero(
            np.array(direction_sums["weighted_snr_db"]) / switch_count > -RECOVERY_TOLERANCE_DB
        )
        slope_bits, slope_db = direction_sums["slope"]
        yield key_columns | {
            "switches": switch_count,
            "explicit_bits": direction_sums["explicit_bits"] / switch_count,
            "hidden_bits": (cost_bits - direction_sums["explicit_bits"]) / switch_count,
            "total_bits": cost_bits / switch_count,
            "total_error_bits": compute_standard_error(
                switch_count, cost_bits, direction_sums["cost_squares"]
            ),
            "extra_bits": sum(direction_sums["bits"]) / switch_count,
            "lost_db_s": -sum(direction_sums["weighted_snr_db"]) * setting.packet_s / switch_count,
            "recovery_ms": int(recovered_indices[0]) * key_columns["packet_ms"]
            if len(recovered_indices)
            else None,
            "bits_per_db_s": compute_ratio(slope_bits, slope_db * setting.packet_s),
            "break_even_db_s": compute_ratio(
                cost_bits / switch_count * slope_db * setting.packet_s, slope_bits
            ),
        }


def _make_recovery_rows(setting: Setting, sums: Accumulators) -> Iterator[Row]:
    for key_columns, direction_sums in _iter_directions(setting, sums):
        means = (
            np.transpose(
                [
                    direction_sums["bits"],
                    direction_sums["snr_db"],
                    direction_sums["weighted_snr_db"],
                ]
            )
            / direction_sums["switches"]
        )
        for index, (bits, snr_db, weighted_snr_db) in enumerate(means.tolist()):
            yield key_columns | {
                "time_ms": index * key_columns["packet_ms"],
                "extra_bits": bits,
                "snr_change_db": snr_db,
                "weighted_snr_change_db": weighted_snr_db,
            }


def _make_profile_rows(setting: Setting, sums: Accumulators) -> Iterator[Row]:
    for key_columns, direction_sums in _iter_directions(setting, sums):
        steps = PROFILE_STEPS.tolist(), direction_sums["steps_db"], direction_sums["step_squares"]
        for step, sum_db, square_sum in zip(*steps, strict=True):
            yield key_columns | {
                "time_ms": 1000 * step * STEP_SAMPLES // RATE_HZ,
                "snr_change_db": sum_db / direction_sums["switches"],
                "snr_error_db": compute_standard_error(
                    direction_sums["switches"], sum_db, square_sum
                ),
            }


def _make_sweep_rows(setting: Setting, sums: Accumulators) -> Iterator[Row]:
    for period, period_sums in sums["sweep"].items():
        baseline_bits = period_sums["stream_bits"] - period_sums["bits"]
        yield setting.columns | {
            "period_ms": int(period) * setting.columns["packet_ms"],
            "switches": period_sums["switches"],
            "switches_per_min": 60 * period_sums["switches"] / period_sums["duration_s"],
            "transition_percent": compute_percent(period_sums["transition_bits"], baseline_bits),
            "extra_percent": compute_percent(period_sums["bits"], baseline_bits),
            "snr_change_db": compute_ratio(period_sums["snr_db"], period_sums["active_packets"]),
            "weighted_snr_change_db": compute_ratio(
                period_sums["weighted_snr_db"], period_sums["active_packets"]
            ),
            "total_percent": compute_percent(
                period_sums["bits"] + period_sums["quality_bits"], baseline_bits
            ),
        }


def _compute_overhead_columns(sums: Accumulators) -> Row:
    cost_bits = sums["transition_bits"] + sums["hidden_bits"]
    return compute_switching_columns(sums) | {
        "hidden_bits": sums["hidden_bits"],
        "hidden_percent": compute_percent(sums["hidden_bits"], sums["stream_bits"]),
        "total_percent": compute_percent(cost_bits, sums["stream_bits"]),
        "bits_per_switch": compute_ratio(cost_bits, sums["switches"]),
    }


def _describe_cost(row: Row) -> str:
    error = f" +/- {row['total_error_bits']:.0f}" if row["total_error_bits"] else ""
    explicit = f"{row['explicit_bits']:.0f} explicit"
    return f"{row['total_bits']:z.0f}{error} bits from {row['direction']} ({explicit})"


def _is_significant_cost(directions: list[Row]) -> bool:
    """Whether the 95% interval of the summed `total_bits` is entirely above 0."""
    errors_bits = [row["total_error_bits"] for row in directions]
    if None in errors_bits:
        return False
    quantile = stdtrit(min(row["switches"] for row in directions) - 1, 0.975)
    return bool(sum(row["total_bits"] for row in directions) > quantile * math.hypot(*errors_bits))


class Overhead(Study):
    """The tables of switching costs, each with rows for every setting.

    `directions` has the cost of one switch; `recovery` the packets after it; `profile` the SNR
    around it; `sweep` the forced periods; `deciders` each decider's total cost; and `files` that
    cost per file.
    """

    title = "What switching costs"
    command = "overhead"
    glossary = _GLOSSARY
    layers_note = (
        "Costs and SNRs are the core's alone. Shares are of the whole stream, layers included."
    )
    table_names = ("directions", "recovery", "profile", "sweep", "deciders", "files")

    def __init__(
        self,
        settings: list[Setting],
        recordings: list[RecordingResult],
        failures: list[str],
        decider_set: DeciderSet,
    ) -> None:
        super().__init__(settings, recordings, failures, decider_set)
        self.directions = self.make_total_rows(_make_cost_rows)
        self.recovery = self.make_total_rows(_make_recovery_rows)
        self.profile = self.make_total_rows(_make_profile_rows)
        self.sweep = self.make_total_rows(_make_sweep_rows)
        self.deciders = self.make_total_rows(self._make_decider_rows)
        self.files = self.make_file_rows(self._make_decider_rows)

    def _make_decider_rows(self, setting: Setting, sums: Accumulators) -> list[Row]:
        return [
            self.get_key_columns(setting, name) | _compute_overhead_columns(decider_sums)
            for name, decider_sums in sums["deciders"].items()
        ]

    def _format_conclusion(self, setting: Setting) -> str:
        directions = filter_rows(setting, self.directions)
        costs = " and ".join(map(_describe_cost, directions))
        sentences = [
            f"At {setting.title}, a switch costs {costs}."
            if directions
            else f"At {setting.title}, no switch could be measured; that takes 1.2 s of sound."
        ]
        if percentages := [
            f"{row['total_percent']:z.2f}% for {row['decider']}"
            for row in self.get_display_rows(setting, self.deciders)
            if row["decider"] not in FORCED_DECIDERS
        ]:
            sentences.append(
                f"The share of the bit rate spent on switching is {', '.join(percentages)}."
            )
        gains = [row["break_even_db_s"] for row in directions if row["break_even_db_s"] is not None]
        if directions and not _is_significant_cost(directions):
            sentences.append("These switches do not show a clear cost; use more audio.")
        elif len(gains) == len(_DIRECTIONS):
            sentences.append(
                f"To pay for the way there and back, a visit to the other mode must gain "
                f"{sum(gains):z.2f} dB of weighted SNR if it lasts a second, or "
                f"{sum(gains) / setting.packet_s:z.1f} dB if it lasts one packet."
            )
        return " ".join(sentences)

    def make_tables(self, setting: Setting) -> list[Table]:
        max_time_ms = _RECOVERY_TABLE_PACKETS * setting.columns["packet_ms"]
        tables = [
            Table(
                "One switch",
                _COSTS,
                filter_rows(setting, self.directions),
                "Against the same packets in the same mode with no switch before them, at equal "
                "weighted SNR. Error is the total's standard error. Recovery lasts until the "
                f"weighted SNR is back within {RECOVERY_TOLERANCE_DB} dB. Break-even is the gain "
                "in weighted SNR, times its duration, that the same bits would buy.",
            ),
            Table(
                "The packets after a switch",
                [_DIRECTION, _TIME, _EXTRA_BITS, _SNR_CHANGE, _WEIGHTED_CHANGE],
                [
                    row
                    for row in filter_rows(setting, self.recovery)
                    if row["time_ms"] < max_time_ms
                ],
            ),
            Table(
                "Forced switching",
                _SWEEP,
                filter_rows(setting, self.sweep),
                "One switch every period, against the same packets with none. The last column adds "
                "the bits that would make good the change in weighted SNR.",
            ),
            Table(
                "What the deciders spend on switching",
                _DECIDER_OVERHEAD,
                self.get_display_rows(setting, self.deciders),
                "Measured at each decider's own switches. Over a few switches, chance rules the "
                "hidden part.",
            ),
        ]
        return [table for table in tables if table.rows]

    def make_charts(self) -> list[Chart]:
        charts = []
        for setting in self.settings:
            sweep = [row | {"": "Forced switching"} for row in filter_rows(setting, self.sweep)]
            panels = [
                Panel(
                    filter_rows(setting, self.profile),
                    "direction",
                    _TIME,
                    _SNR_CHANGE,
                    "snr_error_db",
                ),
                Panel(filter_rows(setting, self.recovery), "direction", _TIME, _EXTRA_BITS),
                Panel(sweep, "", _PERIOD, _SWEEP_COST, log_x=True),
            ]
            caption = (
                "The SNR around a switch, in steps of 8 ms with its standard error; the bits of "
                f"the packets after it; and the cost of switching every period. At {setting.title}."
            )
            if panels := [panel for panel in panels if panel.rows]:
                charts.append(Chart(setting.title, caption, panels))
        return charts

    def make_file_table(self, setting: Setting) -> Table:
        note = "The percentage of the bit rate that each decider spends on switching"
        return self.pivot_by_decider(
            setting, self.files, Column("total_percent", note, "z.3f"), *FORCED_DECIDERS
        )
