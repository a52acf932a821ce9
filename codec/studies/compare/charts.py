"""The charts of `compare`: quality against rate, and each decider's lead over the closed loop."""

from collections.abc import Iterator, Mapping, Sequence

from codec.encoder.mode_decision.registry import FORCED_DECIDERS
from codec.studies.accumulators import Row
from codec.studies.compare.differences import MEASURES
from codec.studies.decider_set import REFERENCE, SweepParameter
from codec.studies.encode_session import Setting, filter_rows
from codec.studies.presentation import Chart, Column, Panel

_KBPS = Column("kbps", "Rate (kbit/s)")
_TARGET_KBPS = Column("target_kbps", "Rate (kbit/s)")
_SWITCH_RATE = Column("switches_per_min", "Switches (per min)")
_NO_INTERVAL = "\n(one recording, no interval)"  # on the axis, since a saved chart has no caption


def _get_half_width(difference: Row) -> float | None:
    return None if difference["high"] is None else float(difference["high"] - difference["lead"])


def _make_lead_panels(leads: Sequence[Row], series: str, x: Column | None) -> list[Panel]:
    """Make a panel per measure. Forced modes would dominate the axis, so they appear only alone."""
    plotted_leads = [row for row in leads if row["decider"] not in FORCED_DECIDERS] or leads
    panels = []
    for measure in MEASURES:
        if rows := [row for row in plotted_leads if row["measure"] == measure.key]:
            rows = [row | {"half_width": _get_half_width(row)} for row in rows]
            has_intervals = any(row["low"] is not None for row in rows)
            y = Column(
                "lead", f"{measure.column.heading}: lead" + _NO_INTERVAL * (not has_intervals)
            )
            panels.append(Panel(rows, series, x, y, "half_width", has_zero_line=True))
    return panels


def _format_lead_caption(leads: Sequence[Row]) -> str:
    has_intervals = any(row["low"] is not None for row in leads)
    return "The lead over the closed loop" + ", with its 95% interval" * has_intervals


def _make_rate_charts(
    settings: Sequence[Setting], totals: Sequence[Row], leads: Sequence[Row]
) -> Iterator[Chart]:
    totals, leads = (
        [r for s in settings for r in filter_rows(s, rows)] for rows in (totals, leads)
    )
    # With these sorted last, every other decider has the same colour in both charts.
    totals.sort(key=lambda row: row["decider"] in (REFERENCE, *FORCED_DECIDERS))
    conditions = settings[0].conditions
    yield Chart(
        f"lead {conditions}",
        f"{_format_lead_caption(leads)}, against rate, with {conditions}.",
        _make_lead_panels(leads, "decider", _TARGET_KBPS),
    )
    measures = (
        measure for measure in MEASURES if any(row.get(measure.key) is not None for row in totals)
    )
    panels = [Panel(totals, "decider", _KBPS, measure.column) for measure in measures]
    yield Chart(f"quality {conditions}", f"Quality against rate, with {conditions}.", panels)


def _make_trade_off_chart(
    setting: Setting,
    totals: Sequence[Row],
    leads: Sequence[Row],
    sweep_parameters: Mapping[str, SweepParameter],
) -> Chart:
    """Chart the lead against the switch rate, with one line per swept decider."""
    swept_leads = [row for row in filter_rows(setting, leads) if row["decider"] in sweep_parameters]
    reference_lead = {"decider": REFERENCE, "lead": 0.0, "low": None, "high": None}
    swept_leads += [
        reference_lead | {"measure": key} for key in {row["measure"] for row in swept_leads}
    ]
    switch_rates = {row["decider"]: row[_SWITCH_RATE.key] for row in filter_rows(setting, totals)}
    points = []
    for row in swept_leads:
        parameter = sweep_parameters.get(row["decider"])
        family, mark = (
            (parameter.family, f"{parameter.value:g}") if parameter else ("the reference", "")
        )
        points.append(
            row | {"family": family, "mark": mark, _SWITCH_RATE.key: switch_rates[row["decider"]]}
        )
    points.sort(key=lambda row: float(row["mark"] or 0))
    caption = (
        f"{_format_lead_caption(swept_leads)}, against the rate of switching, at {setting.title}. "
        "Each point is marked with its stability, or its switch penalty in dB."
    )
    return Chart(
        f"trade-off {setting.title}", caption, _make_lead_panels(points, "family", _SWITCH_RATE)
    )


def make_comparison_charts(
    settings: Sequence[Setting],
    totals: Sequence[Row],
    differences: Sequence[Row],
    sweep_parameters: Mapping[str, SweepParameter],
) -> Iterator[Chart]:
    leads = [row for row in differences if row["against"] == REFERENCE]
    for conditions in dict.fromkeys(setting.conditions for setting in settings):
        group = [setting for setting in settings if setting.conditions == conditions]
        if len(group) > 1:
            yield from _make_rate_charts(group, totals, leads)
        else:
            setting_leads, title = filter_rows(group[0], leads), group[0].title
            panels = _make_lead_panels(setting_leads, "decider", None)
            yield Chart(
                f"lead {title}", f"{_format_lead_caption(setting_leads)}, at {title}.", panels
            )
    if len(sweep_parameters) > len({parameter.family for parameter in sweep_parameters.values()}):
        yield from (
            _make_trade_off_chart(setting, totals, leads, sweep_parameters) for setting in settings
        )
