"""Every invalid call of the Python API raises a one-line InputError."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from support import make_tone

import codec
from codec.api.arguments import validate_arguments

SAMPLES = make_tone(seconds=0.2)
AUDIO = {"samples": SAMPLES, "rate": 16_000}
STUDY = {"inputs": SAMPLES, "rate": 16_000, "deciders": "mdct"}
ENCODER_OPTIONS = ["cbr", "model", "stability", "switch_penalty_db"]
STUDY_OPTIONS = ["report", "csv", "force", "resume", "workers", "scheduler", "show_progress"]
CALLS = {  # valid arguments, and the options that are not in the signature
    "encode": (AUDIO, ENCODER_OPTIONS),
    "classify": (AUDIO, ["model", "stability"]),
    "decode": ({"data": None}, []),
    "info": ({"data": None}, []),
    "compare": (STUDY | {"metrics": ()}, STUDY_OPTIONS),
    "overhead": (STUDY, STUDY_OPTIONS),
    "Encoder": ({"rate": 16_000}, []),
    "PacketSender": ({"rate": 16_000}, []),
    "Classifier": ({"rate": 16_000}, []),
    "Decoder": ({}, []),
    "PacketReceiver": ({}, []),
}
INVALID_VALUES = [object(), 1j, [[1, 2], [3]], np.zeros((40, 40)), [None], {"a": 1}]


def get_error_message(function, *args, **kwargs):
    with pytest.raises(codec.InputError) as caught:
        function(*args, **kwargs)
    [line] = str(caught.value).splitlines()
    return line


@pytest.mark.parametrize("name", CALLS)
def test_parameters_reject_wrong_types(name):
    function, (valid_arguments, options) = getattr(codec, name), CALLS[name]
    if "data" in valid_arguments:
        valid_arguments = {"data": codec.encode(**AUDIO).data}
    assert "unknown option 'loudness'" in get_error_message(function, **valid_arguments, loudness=3)
    for parameter in {*inspect.signature(function).parameters, *options} - {"options"}:
        for value in INVALID_VALUES:
            get_error_message(function, **valid_arguments | {parameter: value})


def test_error_message_names_the_cause():
    assert "did you mean 'stability'" in get_error_message(codec.encode, **AUDIO, stabilty=1)
    assert "kbps must be a number or None, not '13.2'" in get_error_message(
        codec.encode, **AUDIO, kbps="13.2"
    )
    assert "True or False, not 'no'" in get_error_message(codec.Encoder, 16_000, cbr="no")
    assert "0.05 for 5%" in get_error_message(codec.Decoder, packet_loss=5)
    assert "'rate'" in get_error_message(codec.encode, SAMPLES)
    assert "positive integer" in get_error_message(codec.overhead, **STUDY, workers=0)


type Count = int
type NestedCount = Count
type OneOrMany[Item] = Item | list[Item]


@pytest.mark.parametrize(
    ("alias", "valid", "invalid", "expected"),
    [
        (Count, 3, "3", "an integer, not"),
        (NestedCount, 3, "3", "an integer, not"),
        (NestedCount | None, None, "3", "an integer or None, not"),
        (list[NestedCount], [3], ["3"], "a list with an integer as each item, not"),
        (OneOrMany[NestedCount], [3], ["3"], "an integer or a list with an integer as"),
    ],
)
def test_type_aliases_are_unwrapped(alias, valid, invalid, expected):
    @validate_arguments()
    def get_value(value: alias):
        return value

    assert get_value(valid) == valid
    assert f"value must be {expected}" in get_error_message(get_value, invalid)


@pytest.mark.parametrize("name", [name for name in CALLS if name[0].isupper()])
def test_push_rejects_wrong_types(name):
    for chunk in [*INVALID_VALUES, "text", 5, Path("a.smc")]:
        get_error_message(getattr(codec, name)(**CALLS[name][0]).push, chunk)


def test_numpy_scalars_and_buffers_are_accepted():
    data = codec.encode(SAMPLES, 16_000, 12, cbr=True).data
    assert codec.encode(SAMPLES.tolist(), np.array(16e3), np.int8(12), cbr=np.True_).data == data
    decoded, _ = codec.decode(np.frombuffer(data, np.uint8), salvage=1, packet_loss=np.float32(0))
    assert np.array_equal(decoded, codec.decode(data)[0])


@pytest.mark.parametrize(
    ("name", "keyword", "expected"),
    [
        ("encode", "bitrate", "kbps"),
        ("encode", "bitRate", "kbps"),
        ("encode", "bitrat", "kbps"),
        ("encode", "sr", "rate"),
        ("encode", "samplerate", "rate"),
        ("encode", "mono", "channels"),
        ("encode", "metadata", "tags"),
        ("encode", "mode", "decider"),
        ("decode", "start", "start_s"),
        ("decode", "loss", "packet_loss"),
        ("PacketSender", "fec", "expected_loss"),
        ("PacketSender", "packet_loss", "expected_loss"),
        ("PacketReceiver", "stereo", "channels"),
        ("compare", "n_jobs", "workers"),
        ("compare", "decider", "deciders"),
    ],
)
def test_unknown_keyword_suggests_synonym(name, keyword, expected):
    assert f"did you mean {expected!r}?" in get_error_message(getattr(codec, name), **{keyword: 1})
