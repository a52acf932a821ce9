"""Times every feature through every interface on 1 s, 1 min and 1 h of audio, with peak memory.

Each figure is measured in a separate process. This prints the last table of docs/speed.md.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import soundfile
from common import create_argument_parser, format_table, load_clips, measure_process, publish_tables

from smd.evaluation.trials import draw_excerpts, normalise_level
from smd.inputs import RATE_HZ

LENGTHS_S = {"1 s": 1, "1 min": 60, "1 h": 3600}
_CLIP_S = 10
COMMANDS = {
    "encode": "encode in.wav in.smc -f",
    "decode": "decode in.smc out.wav -f",
    "classify": "classify in.wav",
    "compare": "compare in.wav --metrics none -j 1",
    "overhead": "overhead in.wav -j 1",
    "train": "train . -d fuchs -f",
    "evaluate": "evaluate . -d gru -j 1",
}
_READ = "x = soundfile.read('in.wav', dtype='float32')[0]"
_STREAM = "data = open('in.smc', 'rb').read()"
_CHUNKS = "for n in range(0, len({0}), {1}): coder.push({0}[n : n + {1}])"
CALLS = {  # (setup code, timed code)
    "`codec.encode`": (_READ, "codec.encode(x, 16000)"),
    "`codec.decode`": (_STREAM, "codec.decode(data)"),
    "`codec.classify`": (_READ, "codec.classify(x, 16000)"),
    "`codec.compare`": ("", "codec.compare(file, metrics=(), workers=1)"),
    "`codec.overhead`": ("", "codec.overhead(file, workers=1)"),
    "`Encoder`, 256 samples a push": (
        _READ,
        "coder = codec.Encoder(16000)\n" + _CHUNKS.format("x", 256),
    ),
    "`Decoder`, 32 bytes a push": (
        _STREAM,
        "coder = codec.Decoder()\n" + _CHUNKS.format("data", 32),
    ),
    "`Classifier`, 256 samples a push": (
        _READ,
        "coder = codec.Classifier(16000)\n" + _CHUNKS.format("x", 256),
    ),
}
# The call runs once on a short input, so that loading the kernels is not timed.
_PROGRAM = """import codec, soundfile, sys, time
file, x = 'warm.wav', soundfile.read('warm.wav', dtype='float32')[0]
data = codec.encode(x, 16000).data
{call}
file = 'in.wav'
{setup}
start = time.process_time()
{call}
print(time.process_time() - start, file=open('seconds.txt', 'w'))
"""


def _write_inputs(corpus: Path, directory: Path, seconds: int) -> None:
    """in.wav alternates speech and music, and speech/ and music/ hold the same audio as clips."""
    sources = {
        kind: draw_excerpts(load_clips(corpus, kind), _CLIP_S, 31) for kind in ("speech", "music")
    }
    with soundfile.SoundFile(directory / "in.wav", "w", RATE_HZ, 1) as input_file:
        for index in range(max(seconds // _CLIP_S, 1)):
            kind = [*sources][index % 2]
            clip = normalise_level(next(sources[kind])[1], -26)[: seconds * RATE_HZ]
            (directory / kind).mkdir(exist_ok=True)
            soundfile.write(directory / kind / f"{index}.wav", clip, RATE_HZ)
            input_file.write(clip)
    soundfile.write(directory / "warm.wav", clip[: 2 * RATE_HZ], RATE_HZ)


def _measure_cell(arguments: list[str], directory: Path) -> str:
    timing_file = directory / "seconds.txt"
    timing_file.unlink(missing_ok=True)
    seconds, _, peak_mb = measure_process(arguments, directory)
    if timing_file.exists():
        seconds = float(timing_file.read_text())
    duration = f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    return f"{duration}, {peak_mb:.0f} MB"


def measure_column(corpus: Path, seconds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        _write_inputs(corpus, Path(name), seconds)
        for feature, command in COMMANDS.items():
            too_short = feature in ("train", "evaluate") and seconds < 2 * _CLIP_S
            yield (
                "too short"
                if too_short
                else _measure_cell(["-m", "codec.cli", *command.split()], Path(name))
            )
        for setup, call in CALLS.values():
            yield _measure_cell(["-c", _PROGRAM.format(setup=setup, call=call)], Path(name))


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    list(measure_column(arguments.corpus, 2 * _CLIP_S))  # warm-up, which compiles the kernels
    titles = [*(f"`smdc {feature}`" for feature in COMMANDS), *CALLS]
    columns = [list(measure_column(arguments.corpus, seconds)) for seconds in LENGTHS_S.values()]
    table = format_table(["Time, peak memory", *LENGTHS_S], zip(titles, *columns, strict=True))
    publish_tables([table], arguments.write, first=2)


if __name__ == "__main__":
    main()
