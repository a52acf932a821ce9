"""The options and the batch processing that `compare` and `overhead` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import joblib
import numpy as np

from codec.api.encoding import Encoder
from codec.api.label_decider import (
    LabelDecider,
    bind_to_batch,
    bind_to_recording,
    get_warmup_decider,
    list_label_files,
)
from codec.bitstream.framing import HIGH_RATE_FACTOR
from codec.core.tables import load_default_tables
from codec.encoder.layers.tuning import load_default_tuning
from codec.encoder.mode_decision.registry import Decider
from codec.io.files import PIPE
from codec.io.labels.segments import Segment
from codec.io.output import check_output, open_text_output
from codec.runner.batch import run_batch
from codec.runner.progress import progress_bar
from codec.studies.accumulators import Accumulators, Row
from codec.studies.decider_set import (
    DeciderSet,
    Numbers,
    get_display_names,
    rename_deciders,
    to_sorted_unique,
)
from codec.studies.encode_session import EncodeSession, Setting, filter_rows
from codec.studies.figures import FigureFormat, check_figure_directory, save_charts
from codec.studies.report.excerpts import TimelineBudget, allocate_budgets
from codec.studies.report.timeline import TimelineBuilder
from codec.studies.result_cache import ResultCache
from codec.studies.results import RecordingResult, Study
from codec.studies.signals import RecordingSignals
from codec.studies.sources import Source
from smd.errors import InputError
from smd.inputs import RATE_HZ
lazy from codec.studies.report.page import write_page

type Framing = bool | Literal["both"]


def make_settings(
    kbps: Numbers,
    low_delay: Framing,
    cbr: bool,
    channels: int | None,
    bandwidth_khz: float | None,
    packet_loss: Numbers = 0,
) -> list[Setting]:
    """Validate the options, and return every combination of framing, packet loss and rate."""
    rates: Sequence[float | None] = [None] if kbps is None else to_sorted_unique(kbps)
    losses = to_sorted_unique(packet_loss) or [0.0]
    if not rates:
        raise InputError("kbps must have at least one bit rate")
    for rate in rates:  # the same validation as in `encode`
        Encoder(RATE_HZ, rate, "mdct", channels=channels, bandwidth_khz=bandwidth_khz)
    if low_delay not in (False, True, "both"):
        raise InputError(f"low_delay must be False, True or 'both', not {low_delay!r}")
    for loss in losses:
        if not 0 <= loss <= 1:
            raise InputError(
                f"packet_loss must be a fraction from 0 to 1 (0.05 for 5%), not {loss:g}"
            )
    framings = (False, True) if low_delay == "both" else (bool(low_delay),)
    return [
        Setting(rate, framing, bool(cbr), loss, channels and int(channels), bandwidth_khz)
        for framing, loss, rate in product(framings, losses, rates)
    ]


class Measurement(NamedTuple):
    """The result for one recording at one setting."""

    accumulators: Accumulators
    passages: list[Row]  # the costliest disagreements, in descending order of cost


@dataclass(frozen=True)
class StudyMethod(ABC):
    deciders: dict[str, Decider]

    def map_deciders(self, transform: Callable[[Decider], Decider]) -> StudyMethod:
        return replace(
            self, deciders={name: transform(decider) for name, decider in self.deciders.items()}
        )

    @abstractmethod
    def count_passes(self, setting: Setting) -> float:
        """Return the progress total: the sum of what `measure` passes to `session.advance`."""

    @abstractmethod
    def measure_session(self, session: EncodeSession) -> Measurement: ...


class _OpenRecording(NamedTuple):
    """A recording that has been read, and the method with its deciders bound to it."""

    name: str
    signals: RecordingSignals
    labels: list[Segment]
    method: StudyMethod


@dataclass(frozen=True)
class _StudyRunner:
    """Measures recordings and builds their timelines.

    The report's choice of excerpts depends on all the results, so timelines need a second pass.
    """

    method: StudyMethod
    settings: list[Setting]
    cache: ResultCache | None
    fingerprint: str  # hash of the method, the settings and the codec
    show_progress: bool

    @contextmanager
    def open(self, source: Source) -> Iterator[_OpenRecording]:
        with source.open(self.settings[0].channels, self.settings[0].bandwidth_khz) as signals:
            preprocessor = signals.preprocessor
            method = self.method.map_deciders(
                lambda decider: bind_to_recording(
                    decider, source.file, preprocessor.rate_hz, preprocessor.frames
                )
            )
            yield _OpenRecording(source.name, signals, source.read_labels(preprocessor), method)

    def _compute_cached[Result](
        self,
        opened: _OpenRecording,
        task: object,
        compute_fields: Callable[[], tuple[Any, ...]],
        constructor: Callable[..., Result],
    ) -> Result:
        if not self.cache:
            return constructor(*compute_fields())
        decider_labels = [
            decider.segments
            for decider in opened.method.deciders.values()
            if isinstance(decider, LabelDecider)
        ]
        source_digest = opened.signals.source.compute_digest()
        key = self.fingerprint, source_digest, opened.labels, decider_labels, task
        if cached := self.cache.load_result(key, constructor):
            return cached
        self.cache.store_result(key, fields := compute_fields())
        return constructor(*fields)

    def _iter_sessions(self, opened: _OpenRecording, pass_count: float) -> Iterator[EncodeSession]:
        with progress_bar(opened.name, pass_count, show=self.show_progress) as advance:
            for setting in self.settings:
                with EncodeSession(opened.signals, setting, opened.labels, advance) as session:
                    yield session

    def measure_recording(self, opened: _OpenRecording) -> RecordingResult:
        def compute_fields() -> tuple[Any, ...]:
            sums, passages, codings = [], [], []
            pass_count = sum(map(opened.method.count_passes, self.settings))
            for session in self._iter_sessions(opened, pass_count):
                measurement = opened.method.measure_session(session)
                sums.append(measurement.accumulators)
                codings.append(session.coding_columns)
                passages += [session.setting.columns | passage for passage in measurement.passages]
            return opened.signals.duration_s, sums, passages, codings, opened.signals.sample_ratio

        return self._compute_cached(
            opened, None, compute_fields, partial(RecordingResult, opened.name)
        )

    def build_timeline(
        self, opened: _OpenRecording, passages: list[Row], budget: TimelineBudget
    ) -> dict[str, Any]:
        def compute_fields() -> tuple[Any, ...]:
            names = get_display_names(opened.method.deciders)
            deciders = {
                names.get(name, name): decider for name, decider in opened.method.deciders.items()
            }
            builder = TimelineBuilder(opened.signals, opened.labels, budget, len(self.settings))
            for session in self._iter_sessions(opened, len(deciders) * len(self.settings)):
                runs = {
                    name: session.encode(decider, keep_payload=True)
                    for name, decider in deciders.items()
                }
                builder.add_view(
                    session, runs, rename_deciders(filter_rows(session.setting, passages), names)
                )
            return (builder.data,)

        return self._compute_cached(opened, budget, compute_fields, dict)

    def measure_source(self, source: Source) -> RecordingResult:
        with self.open(source) as opened:
            return self.measure_recording(opened)

    def build_source_timeline(
        self, item: tuple[int, Source, list[Row], TimelineBudget]
    ) -> dict[str, Any]:
        with self.open(item[1]) as opened:
            return self.build_timeline(opened, *item[2:])


type _ResultFactory[Result: Study] = Callable[[list[RecordingResult], list[str]], Result]
type _Timelines = dict[int, dict[str, Any]]


def _run_single[Result: Study](
    runner: _StudyRunner,
    source: Source,
    make_result: _ResultFactory[Result],
    *,
    with_timelines: bool,
) -> tuple[Result, _Timelines]:
    """Run the study on one `source`, which is read only once and so may be a pipe."""
    with runner.open(source) as opened:
        recording = runner.measure_recording(opened)
        study = make_result([recording], [])
        budgets = allocate_budgets(study, len(runner.method.deciders)) if with_timelines else {}
        return study, {
            index: runner.build_timeline(opened, recording.passages, budget)
            for index, budget in budgets.items()
        }


def _run_batch[Result: Study](
    runner: _StudyRunner,
    sources: list[Source],
    make_result: _ResultFactory[Result],
    *,
    with_timelines: bool,
    **options: Any,
) -> tuple[Result, _Timelines]:
    """Run the study on `sources` in parallel. A file that fails is listed in `failures`."""
    method = runner.method.map_deciders(get_warmup_decider)
    warmup = replace(runner, method=method, settings=runner.settings[-1:], cache=None)
    # Compile once, instead of in every worker.
    warmup.measure_source(Source("", (np.zeros((1, 2), np.float32), HIGH_RATE_FACTOR * RATE_HZ)))
    outcome = run_batch(
        runner.measure_source,
        sources,
        get_name=lambda source: source.name,
        title="Coding",
        **options,
    )
    if not outcome.completed:
        other_count = len(outcome.failures) - 1
        raise InputError(
            outcome.failures[0] + bool(other_count) * f" ({other_count} more failed too)"
        )
    study = make_result([recording for _, recording in outcome.completed], outcome.failures)
    if not with_timelines:
        return study, {}
    items = []
    for index, budget in allocate_budgets(study, len(method.deciders)).items():
        source, recording = outcome.completed[index]
        if not (source.file and source.file.is_fifo()):  # a FIFO cannot be read twice
            items.append((index, source, recording.passages, budget))
    timeline_outcome = run_batch(
        runner.build_source_timeline,
        items,
        get_name=lambda item: item[1].name,
        title="Drawing",
        **options,
    )
    study.failures += timeline_outcome.failures
    return study, {item[0]: timeline for item, timeline in timeline_outcome.completed}


def run_study[Result: Study](
    make_method: Callable[[dict[str, Decider]], StudyMethod],
    result_type: type[Result],
    decider_set: DeciderSet,
    sources: list[Source],
    settings: list[Setting],
    *,
    report: Path | str | None = None,
    csv: Path | str | None = None,
    figures: Path | str | None = None,
    figure_format: FigureFormat = "svg",
    force: bool = False,
    resume: Path | str | None = None,
    show_progress: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a study and write its outputs, which may not replace a source, model or label file."""
    method = make_method(decider_set.deciders)
    if relative_paths := {source.file: source.relative_path for source in sources if source.file}:
        method = method.map_deciders(lambda decider: bind_to_batch(decider, relative_paths))
    inputs = [*decider_set.files, *(path for source in sources for path in source.paths)]
    inputs += [path for decider in method.deciders.values() for path in list_label_files(decider)]
    outputs = [Path(path) for path in (report, csv) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"two outputs cannot both be written to {str(report)!r}")
    for path in outputs:
        check_output(path, force=force, inputs=inputs)
    if figures:
        check_figure_directory(Path(figures), result_type.command, figure_format, force=force)
    if PIPE in inputs and scheduler:
        raise InputError("a cluster cannot read standard input; name a file")
    cache, fingerprint = ResultCache.from_directory(resume) if resume else None, ""
    if cache:  # labels are part of each recording's cache key instead
        unlabelled_method = method.map_deciders(get_warmup_decider)
        codec = version("smdcodec"), load_default_tables(), load_default_tuning()
        fingerprint = joblib.hash((codec, unlabelled_method, settings))
    is_batch = len(sources) > 1 or bool(scheduler)
    runner = _StudyRunner(method, settings, cache, fingerprint, show_progress and not is_batch)
    make_result = partial(result_type, settings, decider_set=decider_set)
    if is_batch:
        options = {"show_progress": show_progress, "workers": workers, "scheduler": scheduler}
        study, timelines = _run_batch(
            runner, sources, make_result, with_timelines=bool(report), **options
        )
    else:
        run_source = partial(
            _run_single, runner, make_result=make_result, with_timelines=bool(report)
        )
        outcome = run_batch(run_source, sources, workers=workers)
        if outcome.failures:
            raise InputError(outcome.failures[0])
        [(_, (study, timelines))] = outcome.completed
    if csv:
        with open_text_output(Path(csv), force=force, inputs=inputs) as file:
            study.write_csv(file)
    if figures:
        charts = study.make_charts()
        study.figures = save_charts(
            charts, Path(figures), study.command, figure_format, force=force
        )
    if report:
        with open_text_output(Path(report), force=force, inputs=inputs) as file:
            write_page(file, study, timelines)
    return study
