"""The base class of a study's results, for the terminal, JSON, CSV and the report."""

import csv
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

from codec.io.output import escape_csv_cell
from codec.studies.accumulators import Accumulators, Row, merge_accumulators
from codec.studies.decider_set import DECIDER_KEYS, DeciderSet, rename_deciders
from codec.studies.encode_session import Setting, filter_rows
from codec.studies.presentation import Chart, Column, Table, join_names

_OPUS_NOTE = "smdcodec under Opus's speech/music decisions, not the Opus codec"
_CODING_COLUMNS = [
    Column("channels", "Channels", "d"),
    Column("bandwidth_khz", "Band (kHz)", ".3g"),
    Column("target_kbps", "Rate (kbit/s)", "g"),
]


class RecordingResult(NamedTuple):
    name: str
    duration_s: float
    accumulators: list[Accumulators]  # one per setting
    passages: list[Row]
    codings: list[Row]  # one per setting: target_kbps, channels and bandwidth_khz
    sample_ratio: int  # as in `RecordingSignals`


def _get_common_coding(recordings: list[RecordingResult], setting_index: int) -> Row:
    """Return the coding columns of one setting, with None where `recordings` differ."""
    first, *others = (recording.codings[setting_index] for recording in recordings)
    return {
        key: value if all(row[key] == value for row in others) else None
        for key, value in first.items()
    }


def _describe_coding(row: Row) -> str:
    return f"{'stereo' if row['channels'] == 2 else 'mono'} up to {row['bandwidth_khz']:.3g} kHz"


class Study(ABC):
    """The results. Each table is a list of dicts, ready for `pandas.DataFrame`."""

    title: str
    command: str
    table_names: tuple[str, ...]
    glossary: Mapping[str, str]  # term: definition, shown in the report
    layers_note: str  # says which figures include the stereo and high-band layers

    def __init__(
        self,
        settings: list[Setting],
        recordings: list[RecordingResult],
        failures: list[str],
        decider_set: DeciderSet,
    ) -> None:
        self._decider_set = decider_set._replace(deciders={})  # a decider may not be picklable
        self.settings = [
            setting._replace(kbps=_get_common_coding(recordings, index)["target_kbps"])
            for index, setting in enumerate(settings)
        ]
        self.recordings = recordings
        self.has_layers = any(recording.sample_ratio > 1 for recording in recordings)
        self.failures = failures  # one line for each file that could not be read
        self.duration_s = sum(recording.duration_s for recording in recordings)
        self.passages: list[Row] = []  # the intervals with the costliest disagreements
        self.figures: list[Path] = []  # the charts that were saved

    def select_recording(self, recording: RecordingResult) -> Self:
        return type(self)(self.settings, [recording], [], self._decider_set)

    def get_key_columns(self, setting: Setting, decider: str) -> Row:
        """Return the first columns of a result row, which identify `setting` and `decider`."""
        parameter = self._decider_set.sweep_parameters.get(decider)
        row = (
            setting.columns
            | {"decider": decider}
            | ({parameter.option: parameter.value} if parameter else {})
        )
        return self.add_note(row)

    def add_note(self, row: Row) -> Row:
        """Add a `note` column if `row` names an Opus decider, since the data keeps short names."""
        is_opus = any(row.get(key) in self._decider_set.display_names for key in DECIDER_KEYS)
        return row | {"note": _OPUS_NOTE} if is_opus else row

    def get_display_rows(self, setting: Setting, rows: list[Row]) -> list[Row]:
        """The `rows` of this `setting`, with the deciders' display names."""
        return rename_deciders(filter_rows(setting, rows), self._decider_set.display_names)

    @abstractmethod
    def _format_conclusion(self, setting: Setting) -> str: ...

    def format_finding(self, setting: Setting) -> str:
        """Return a prose summary of the results at `setting`."""
        conclusion = self._format_conclusion(setting)
        if names := [*self._decider_set.display_names]:
            conclusion += f" The figures for {join_names(names)} are those of {_OPUS_NOTE}."
        if not self.has_layers:
            return conclusion
        codings = (recording.codings[self.settings.index(setting)] for recording in self.recordings)
        coding_counts = Counter(
            f"as {_describe_coding(row)} at {row['target_kbps']:g} kbit/s" for row in codings
        )
        counts = ", ".join(f"{count} {coding}" for coding, count in coding_counts.most_common())
        coding_text = (
            f"Recordings coded: {counts}"
            if len(coding_counts) > 1
            else f"Coded {next(iter(coding_counts))}"
        )
        return f"{conclusion} {coding_text}. {self.layers_note}"

    @abstractmethod
    def make_tables(self, setting: Setting) -> list[Table]:
        """Return the formatted tables of the results at `setting`."""

    @abstractmethod
    def make_charts(self) -> list[Chart]: ...

    @abstractmethod
    def make_file_table(self, setting: Setting) -> Table:
        """Return a table with one row per recording."""

    def findings(self) -> list[str]:
        return [self.format_finding(setting) for setting in self.settings]

    def make_total_rows(
        self, make_rows: Callable[[Setting, Accumulators], Iterable[Row]]
    ) -> list[Row]:
        """Call `make_rows` for each setting, with the accumulators merged over all recordings."""
        return [
            row | _get_common_coding(self.recordings, index)
            for index, setting in enumerate(self.settings)
            for row in make_rows(
                setting,
                merge_accumulators(recording.accumulators[index] for recording in self.recordings),
            )
        ]

    def make_file_rows(
        self, make_rows: Callable[[Setting, Accumulators], Iterable[Row]]
    ) -> list[Row]:
        """Call `make_rows` for each recording and setting."""
        return [
            {"file": recording.name} | row | coding
            for recording in self.recordings
            for setting, sums, coding in zip(
                self.settings, recording.accumulators, recording.codings, strict=True
            )
            for row in make_rows(setting, sums)
        ]

    def pivot_by_decider(
        self, setting: Setting, rows: list[Row], measure: Column, *excluded_deciders: str
    ) -> Table:
        """Return a table of `measure`, with one row per file and one column per decider."""
        files: dict[str, Row] = {}
        columns = {"file": Column("file", "File"), "s": Column("duration_s", "Length (s)", ".1f")}
        if None in _get_common_coding(self.recordings, self.settings.index(setting)).values():
            columns |= {column.key: column for column in _CODING_COLUMNS}
        for row in self.get_display_rows(setting, rows):
            file = files.setdefault(row["file"], dict(row))
            if row["decider"] not in excluded_deciders:
                key = f"by {row['decider']}"
                file[key], columns[key] = (
                    row.get(measure.key),
                    Column(key, row["decider"], measure.format_spec),
                )
        note = f"{measure.heading}, at {setting.title}."
        return Table("Recordings", [*columns.values()], [*files.values()], note, is_sortable=True)

    def as_dict(self) -> dict[str, Any]:
        return {
            "findings": self.findings(),
            "recordings": len(self.recordings),
            "duration_s": self.duration_s,
            **{name: getattr(self, name) for name in self.table_names},
            "failures": self.failures,
        }

    def write_csv(self, file: TextIO) -> None:
        """Write all tables as one CSV table, whose first column names each row's source table."""
        rows = [{"table": name} | row for name in self.table_names for row in getattr(self, name)]
        columns = {"table": None, "file": None} | {name: None for row in rows for name in row}
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {name: _format_csv_cell(value) for name, value in row.items()} for row in rows
        )

    def __str__(self) -> str:
        parts = []
        for setting in self.settings:
            heading = f"{setting.title}\n{'=' * len(setting.title)}"
            parts += [
                heading,
                *map(str, self.make_tables(setting)),
                Table.wrap_text(self.format_finding(setting)),
            ]
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        tables = ", ".join(self.table_names)
        return f"<{type(self).__name__} of {self.duration_s:.1f} s of audio: {tables}>"


def _format_csv_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4)
    return escape_csv_cell(value) if isinstance(value, str) else value
