"""The results of `compare`: data rows, formatted tables, charts and the finding."""

from codec.bitstream.framing import MODE_NAMES
from codec.studies.accumulators import Accumulators, Row, compute_percent, compute_ratio
from codec.studies.compare.agreement import select_costliest_passages
from codec.studies.compare.charts import make_comparison_charts
from codec.studies.compare.conclusion import format_conclusion
from codec.studies.compare.differences import (
    MEASURES,
    RECEIVED_SNR,
    WEIGHTED_SNR,
    compute_differences,
)
from codec.studies.decider_set import REFERENCE, DeciderSet, rename_deciders
from codec.studies.encode_session import Setting, compute_switching_columns, filter_rows
from codec.studies.perceptual import METRICS
from codec.studies.presentation import Chart, Column, Table
from codec.studies.results import RecordingResult, Study

_DECIDER = Column("decider", "Decider")
_KBPS = Column("kbps", "Rate (kbit/s)", ".2f")
_WEIGHTED_SNR = Column("weighted_snr_db", "Weighted (dB)", ".2f")
_SCORES = [Column(name, metric.title, ".3f") for name, metric in METRICS.items()]
_QUALITY = [
    _DECIDER,
    _KBPS,
    Column("snr_db", "SNR (dB)", ".2f"),
    _WEIGHTED_SNR,
    RECEIVED_SNR.column._replace(heading="Received (dB)"),
    *_SCORES,
    Column("switches_per_min", "Switches (per min)", ".1f"),
    Column("transition_bits", "Transitions (bits)", ",d"),
    Column("cpu_s", "CPU (s)", ".3f"),
]
_LAYERS = [
    _DECIDER,
    Column("stereo_percent", "Stereo (% of rate)", ".1f"),
    Column("high_band_percent", "High band (% of rate)", ".1f"),
]
_AGREEMENT = [
    _DECIDER,
    Column("agreement_percent", "Agrees (%)", ".1f"),
    *(
        Column(f"{mode}_for_{reference}_percent", f"{mode[0]}/{reference[0]} (%)".upper(), ".1f")
        for mode in MODE_NAMES
        for reference in MODE_NAMES
    ),
    Column("regret_db", "Regret (dB)", "z.2f"),
    Column("lost_db", "Lost (dB)", "z.2f"),
    Column("gain_db", "Overall (dB)", "+z.2f"),
]
_ACCURACY = [
    _DECIDER,
    Column("accuracy_percent", "Accuracy (%)", ".1f"),
    Column("reaction_ms", "Reaction (ms)", ".0f"),
    Column("label_changes", "Changes", "d"),
    Column("missed_changes", "Missed", "d"),
]
_PASSAGES = [
    Column("file", "File"),
    Column("start_s", "From (s)", ".2f"),
    Column("end_s", "To (s)", ".2f"),
    _DECIDER,
    Column("mode", "Chose"),
    Column("worse", "The worse"),
    Column("lost_db", "Lost (dB)", ".2f"),
    Column("lost_db_s", "In all (dB s)", ".2f"),
]
_GLOSSARY = {
    "Closed loop": "Codes each packet both ways, and keeps the one that should sound better for "
    "its bits. It is the reference. snr-loop keeps the higher weighted SNR instead.",
    "Weighted SNR": "The SNR of each 16 ms, with noise weighted less where the signal masks it.",
    "Zimtohrli, PESQ-WB, ViSQOL": "Programs that predict a listener's score; higher is better. "
    "Nobody listened: for that, take the blind test.",
    "Lead, 95% interval": "The difference between two deciders, and its range over other "
    "recordings like these. One recording gives no range. A difference is clear only if its "
    "range excludes 0.",
    "Accuracy": "The percentage of labelled packets coded as ACELP in speech and as MDCT in music.",
    "Regret, lost": "What a disagreement with the closed loop cost, by its own trials and in the "
    "stream. A negative cost means that the decider did better.",
}


def _make_result_row(sums: Accumulators, reference: Accumulators) -> Row:
    """Return one decider's columns. `reference` has the closed loop's accumulators."""
    active_count, confusion = sums["active_packets"], sums["confusion"]
    agreed_count = confusion[0][0] + confusion[1][1]
    row = compute_switching_columns(sums) | {
        "snr_db": compute_ratio(sums["snr_db"], active_count),
        "weighted_snr_db": compute_ratio(sums["weighted_snr_db"], active_count),
        "gain_db": compute_ratio(
            sums["weighted_snr_db"] - reference["weighted_snr_db"], active_count
        ),
        **{metric: compute_ratio(*pair) for metric, pair in sums["scores"].items()},
        **{f"{metric}_scored_s": sums["scores"][metric][1] for metric in sums["failed_clips"]},
        **{f"{metric}_failed_clips": count for metric, count in sums["failed_clips"].items()},
        "cpu_s": sums["cpu_s"],
        "agreement_percent": compute_percent(agreed_count, active_count),
        **{
            f"{mode}_for_{reference_mode}_percent": compute_percent(count, active_count)
            for mode, counts in zip(MODE_NAMES, confusion, strict=True)
            for reference_mode, count in zip(MODE_NAMES, counts, strict=True)
        },
        "regret_db": compute_ratio(sums["regret_db"], active_count - agreed_count),
        "lost_db": compute_ratio(sums["lost_db"], active_count - agreed_count),
    }
    if "labelled" in sums:
        row |= {
            "accuracy_percent": compute_percent(sums["right"], sums["labelled"]),
            "reaction_ms": compute_ratio(1000 * sums["reaction_s"], sums["followed"]),
            "label_changes": sums["changes"],
            "missed_changes": sums["changes"] - sums["followed"],
        }
    return row


def _describe_coverage(row: Row) -> str:
    durations = [
        f"{row[key]:.1f} s for {metric.title}"
        for name, metric in METRICS.items()
        if (key := f"{name}_scored_s") in row
    ]
    if not durations:
        return ""
    return f" Every decider is scored on the same non-silent audio: {', '.join(durations)}."


def _make_lead_table(leads: list[Row]) -> Table:
    rows: dict[str, Row] = {}
    columns = [_DECIDER]
    for measure in MEASURES:
        interval = Column(f"{measure.key} interval", "95% interval", "s")
        columns += [measure.lead_column, interval]
        for lead in (lead for lead in leads if lead["measure"] == measure.key):
            row = rows.setdefault(lead["decider"], {"decider": lead["decider"]})
            row[measure.key] = lead["lead"]
            row[interval.key] = None if lead["low"] is None else measure.format_interval(lead)
    note = "Paired by recording. If an interval includes 0, there is no clear difference."
    return Table("Lead over the closed loop", columns, [*rows.values()], note)


class Comparison(Study):
    """`totals` has a row for each setting and decider, and `files` those rows for each file.

    `differences` has each pair of deciders' difference in each measure, with its 95% interval.
    `passages` lists, for each setting, where a disagreement with the closed loop cost most.
    """

    title = "Deciders against the closed loop"
    command = "compare"
    table_names = ("totals", "differences", "files", "passages")
    glossary = _GLOSSARY
    layers_note = (
        "The SNRs are the core's, which codes the main channel up to 8 kHz. Of the scores, only "
        "Zimtohrli hears stereo and the high band."
    )

    def __init__(
        self,
        settings: list[Setting],
        recordings: list[RecordingResult],
        failures: list[str],
        decider_set: DeciderSet,
    ) -> None:
        super().__init__(settings, recordings, failures, decider_set)
        self.totals = self.make_total_rows(self._make_rows)
        self.files = self.make_file_rows(self._make_rows)
        self.differences = [
            self.add_note(setting.columns | row)
            for index, setting in enumerate(self.settings)
            for row in compute_differences(
                [recording.accumulators[index] for recording in recordings]
            )
        ]
        passages = [
            {"file": recording.name} | passage
            for recording in recordings
            for passage in recording.passages
        ]
        self.passages = [
            self.add_note(row)
            for setting in self.settings
            for row in select_costliest_passages(filter_rows(setting, passages))
        ]

    def _make_rows(self, setting: Setting, sums: Accumulators) -> list[Row]:
        return [
            self.get_key_columns(setting, name) | _make_result_row(decider_sums, sums[REFERENCE])
            for name, decider_sums in sums.items()
        ]

    def _format_conclusion(self, setting: Setting) -> str:
        totals = self.get_display_rows(setting, self.totals)
        leads = self.get_display_rows(setting, self.differences)
        return format_conclusion(setting, totals, leads, self._decider_set.label_decider_names)

    def make_tables(self, setting: Setting) -> list[Table]:
        rows, passages, leads = (
            self.get_display_rows(setting, table)
            for table in (self.totals, self.passages, self.differences)
        )
        tables = [
            Table(
                "Quality and cost",
                _QUALITY,
                rows,
                "The SNRs are segmental and leave out silence. The rate includes the container."
                + " Only the received SNR and the perceptual scores hear the lost packets."
                * bool(setting.packet_loss)
                + _describe_coverage(rows[0]),
            ),
            Table(
                "Against the closed loop",
                _AGREEMENT,
                rows,
                "A/M is the share of packets in which the decider chose ACELP and the closed loop "
                "MDCT. Where they disagree, regret is the lead by which the closed loop "
                "chose, and lost is the gap in weighted SNR between the two streams. Overall is "
                "the decider's lead in weighted SNR over all packets.",
            ),
        ]
        leads = [row for row in leads if row["against"] == REFERENCE]
        if any(row["low"] is not None for row in leads):
            tables.insert(1, _make_lead_table(leads))
        if rows[0]["stereo_percent"] or rows[0]["high_band_percent"]:
            tables.append(Table("The layers' share", _LAYERS, rows))
        if "accuracy_percent" in rows[0]:
            note = (
                "Reaction is the mean time from a change of label to the first right packet. It "
                "excludes missed changes, so compare it only between deciders that missed none."
            )
            tables.append(Table("Against the labels", _ACCURACY, rows, note))
        if passages:
            columns = _PASSAGES[len(self.recordings) == 1 :]
            tables.append(Table("Where disagreement cost most", columns, passages))
        return tables

    def make_charts(self) -> list[Chart]:
        totals, leads = (
            rename_deciders(table, self._decider_set.display_names)
            for table in (self.totals, self.differences)
        )
        charts = make_comparison_charts(
            self.settings, totals, leads, self._decider_set.sweep_parameters
        )
        return [chart for chart in charts if chart.panels]

    def make_file_table(self, setting: Setting) -> Table:
        """Tabulate each decider's lead per file, in the measure that the finding ranks by."""
        rows = filter_rows(setting, self.files)
        available = (m for m in MEASURES if any(row.get(m.key) is not None for row in rows))
        measure = next(available, WEIGHTED_SNR)
        references = {r["file"]: r.get(measure.key) for r in rows if r["decider"] == REFERENCE}
        leads = []
        for row in rows:
            score, reference = row.get(measure.key), references[row["file"]]
            lead = None if score is None or reference is None else score - reference
            leads.append(row | {measure.key: lead})
        note = f"Each decider's lead over the closed loop, in {measure.column.heading}"
        return self.pivot_by_decider(
            setting, leads, measure.lead_column._replace(heading=note), REFERENCE
        )
