"""The output formats for labels, and their file suffixes."""

from pathlib import Path

SUFFIXES = frozendict(
    table=".table.txt",  # must be tested before .txt
    audacity=".txt",
    csv=".csv",
    textgrid=".TextGrid",
    json=".json",
    cue=".cue",
    vtt=".vtt",
)


def detect_label_format(path: Path) -> str | None:
    name = path.name.lower()
    return next(
        (
            label_format
            for label_format, suffix in SUFFIXES.items()
            if name.endswith(suffix.lower())
        ),
        None,
    )
