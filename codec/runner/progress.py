"""Progress bars, shown on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, TextColumn


@contextmanager
def progress_bar(
    title: str, total: float | None, *, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. The bar is on stderr, and is erased at the end."""
    if not (show and sys.stderr.isatty()):
        yield lambda _: None
        return
    name = TextColumn("{task.description}", markup=False)  # file names are not markup
    columns = name, *Progress.get_default_columns()[1:]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
