"""Concatenated streams decode to the same samples as each stream alone."""

import subprocess

import numpy as np
import pytest
import soundfile
from support import SMDC, read_programme, split_randomly

import codec
from codec.bitstream.container.chain import ChainReader
from codec.bitstream.container.format import Header, StreamWriter
from codec.cli import main


def encode_streams(rate=16_000):
    return [
        codec.encode(read_programme(4, 5.3), rate).data,
        codec.encode([], rate).data,
        codec.encode(read_programme(9.5, 10.6), rate, low_delay=True, cbr=True).data,
        codec.encode(read_programme(1, 1.01), rate).data,
    ]


def decode_separately(parts, **options):
    return np.concatenate([codec.decode(part, **options)[0] for part in parts])


def decode_chunks(chunks, **options):
    decoder = codec.Decoder(**options)
    return np.concatenate([*map(decoder.push, chunks), decoder.flush()]), decoder.damage


def generate_chunkings(data):
    yield [data]
    yield [data[offset : offset + 1] for offset in range(len(data))]
    yield split_randomly(data, np.random.default_rng(0))


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("options", [{}, {"live": False}, {"salvage": True}])
def test_concatenated_streams_decode_for_any_chunking(rate, options):
    parts = encode_streams(rate)
    for chunks in generate_chunkings(b"".join(parts)):
        samples, damage = decode_chunks(chunks, **options)
        assert np.array_equal(samples, decode_separately(parts))
        assert not damage


def test_live_packet_ending_in_magic_is_not_delayed():
    writer, reader = StreamWriter(Header(16_000, True, 0)), ChainReader(live=True, salvage=False)
    for packet in b"..S", b".SM", b"SMC", b"SMC..", b"..":
        assert [batch.packets for batch in reader.push(writer.push([packet]))] == [[packet]]


def test_salvage_finds_stream_after_truncation_or_garbage():
    first, _, second, _ = encode_streams()
    for corrupt, problem in (first[:1500], "truncated"), (first + b"SMC junk", "more data"):
        data = corrupt + second[:1290]
        expected = np.r_[
            decode_chunks([corrupt], salvage=True)[0],
            decode_separately([second[:1290]], salvage=True),
        ]
        for chunks in generate_chunkings(data):
            samples, damage = decode_chunks(chunks, salvage=True)
            assert np.array_equal(samples, expected)
            assert problem in damage[0].problem
            assert damage[1].byte == len(data)
        with pytest.raises(codec.InputError, match=problem):
            codec.decode(data)


def test_undecodable_data_raises_or_warns():
    first = encode_streams()[0]
    with pytest.raises(codec.InputError, match=f"8000 Hz .* 16000 Hz.* byte {len(first)}"):
        codec.decode(first + encode_streams(8000)[0], salvage=True)
    with pytest.warns(UserWarning, match=f"more data follows at byte {len(first)}"):
        codec.decode(first + first[1:200], salvage=True)


def test_info_sums_concatenated_streams():
    parts = encode_streams()
    summary, log = codec.info(data := b"".join(parts))
    summaries = [codec.info(part)[0] for part in parts]
    assert (summary.streams, summary.stream_bytes) == (4, len(data))
    assert summary.frames == sum(part_summary.frames for part_summary in summaries)
    assert log["bits"].sum() + log["container_bits"].sum() == 8 * (len(data) - len(parts[1]))
    assert log["time_s"][-1] == pytest.approx(2.4)
    acelp_s = sum(part_summary.mode_seconds["acelp"] for part_summary in summaries)
    assert summary.mode_seconds["acelp"] == pytest.approx(acelp_s, abs=0.07)


def test_commands_read_concatenated_files_and_pipes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parts = encode_streams()
    (tmp_path / "all.smc").write_bytes(data := b"".join(parts))
    assert main(["decode", "all.smc", "--float"]) == main(["info", "all.smc"]) == 0
    assert "4 joined streams" in capsys.readouterr().out
    subprocess.run([*SMDC, "decode", "-", "piped.wav", "--float"], input=data, check=True)
    for name in "all.wav", "piped.wav":
        assert np.array_equal(soundfile.read(name, dtype="float32")[0], decode_separately(parts))
