"""Decodes with FFmpeg's libraries. They are slow to load, so WAV and FLAC import this lazily."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from codec.io.audio.backends.timeline import Edit, Timeline, Trim, apply_edits, trim_padding
from codec.io.audio.channel_layouts import FLAC_MASK_COMMENT, ChannelLayout, parse_channel_mask
from codec.io.audio.parsing.span import Span
from codec.io.audio.source import (
    BLOCK_FRAMES,
    Audio,
    Parts,
    make_corrupt_error,
    make_format_change_error,
    make_layout_change_error,
    make_unknown_format_error,
)
from smd.dsp.jit import Floats
from smd.errors import InputError

# No decoder is opened while probing, in particular no image decoder, which could be slow on a large
# picture.
NO_DECODING_OPTIONS = frozendict({"codec_whitelist": "none", "probesize": "32"})
_TIMESTAMPED_FORMATS = ("mov", "matroska", "ogg")
_OPUS_MAPPING_FAMILIES = bytes([0, 1, 2, 255])


@contextmanager
def open_container(span: Span, demuxer: str, **options: str) -> Iterator[InputContainer]:
    """Open `span` with `demuxer` only. FFmpeg can access no other file and no URL."""
    options |= {"protocol_whitelist": "subfile,fd", "fd": str(span.descriptor)}
    options |= {"start": str(span.start), "end": str(span.start + span.size)}
    os.lseek(span.descriptor, 0, os.SEEK_SET)
    try:
        container = av.open("subfile:fd:", format=demuxer, container_options=options)
    except av.FFmpegError:
        raise make_unknown_format_error() from None
    with container:
        yield container


def get_audio_track(container: InputContainer) -> AudioStream:
    tracks = container.streams.audio
    if not tracks:
        raise InputError("the file has no audio track")
    if len(tracks) > 1:
        raise InputError(
            f"the file has {len(tracks)} audio tracks; "
            "extract one with: ffmpeg -i INPUT -map 0:a:0 output.wav"
        )
    if tracks[0].codec_context is None:
        raise make_unknown_format_error()
    header = tracks[0].codec_context.extradata or b""
    if header.startswith(b"OpusHead") and header[18:19] not in _OPUS_MAPPING_FAMILIES:
        raise InputError(
            f"Opus's channel mapping family {header[18]} is not supported; decode it to WAV first"
        )
    return tracks[0]


def _get_channel_names(layout: av.AudioLayout) -> ChannelLayout | None:
    names = tuple(channel.name for channel in layout.channels)
    return None if all(name.startswith(("NONE", "UNK", "USR")) for name in names) else names


def read_channel_layout(span: Span, demuxer: str) -> ChannelLayout | None:
    """Return the layout that the container declares, or None."""
    with (
        span.preserve_position(),
        suppress(InputError),
        open_container(span, demuxer, **NO_DECODING_OPTIONS) as container,
    ):
        return _get_channel_names(get_audio_track(container).cctx.layout)
    return None


def read_duration_s(span: Span, demuxer: str) -> float | None:
    with suppress(InputError), open_container(span, demuxer) as container:
        return (container.duration or 0) / av.time_base
    return None


def get_video_start_s(container: InputContainer) -> float | None:
    """Return the earliest start time of a video track, or None if there is no video."""
    starts_s = (
        float((video.start_time or 0) * (video.time_base or 0))
        for video in container.streams.video
        if not video.disposition & av.stream.Disposition.attached_pic
    )
    return min(starts_s, default=None)


def _decode_frames(
    container: InputContainer, track: AudioStream, timeline: Timeline | None
) -> Iterator[av.AudioFrame]:
    """Decode `track`, rejecting corruption and format changes. Timestamps go to `timeline`."""
    position_s, layout = 0.0, None
    frame_format: tuple[int, int] | None = None
    try:
        for packet in container.demux(track):
            # CAF's last packet may be short, which FFmpeg flags as corrupt.
            if packet.is_corrupt and container.format.name != "caf":
                raise make_corrupt_error(position_s)
            for frame in track.decode(packet):
                previous_format, frame_format = (
                    frame_format,
                    (frame.sample_rate, frame.layout.nb_channels),
                )
                if previous_format and previous_format != frame_format:
                    raise make_format_change_error(position_s, previous_format, frame_format)
                if frame.layout != (layout := layout or frame.layout):
                    raise make_layout_change_error(position_s)
                if frame.pts is not None and frame.time is not None:
                    if timeline:
                        timeline.add_frame(position_s, frame.time)
                    elif container.format.name == "flac" and frame.pts > round(
                        position_s * frame_format[0]
                    ):
                        raise make_corrupt_error(position_s)  # the parser has skipped frames
                position_s += frame.samples / frame.sample_rate
                frame.pts = None  # the resampler must ignore timestamps
                yield frame
    except av.FFmpegError:
        raise make_corrupt_error(position_s) from None


def _convert_to_blocks(
    frames: Iterator[av.AudioFrame], channel_count: int, rate_hz: int
) -> Iterator[Floats]:
    """Convert `frames` to float32 blocks of shape (frames, `channel_count`) at `rate_hz`."""
    converter = av.AudioResampler("flt", rate=rate_hz, frame_size=BLOCK_FRAMES)
    for frame in chain(frames, [None]):
        for block in converter.resample(frame):
            yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, channel_count)


def get_duration_s(container: InputContainer, track: AudioStream) -> Fraction:
    """Return the duration of `track`, or else of `container`; 0 if unknown."""
    if track.duration and track.time_base:
        return track.duration * track.time_base
    return Fraction(container.duration or 0, av.time_base)


def _get_channel_layout(track: AudioStream, layout: av.AudioLayout) -> ChannelLayout | None:
    """Return the channel names. FFmpeg itself ignores the channel mask of FLAC in Ogg."""
    if match := re.search(FLAC_MASK_COMMENT, "\n".join(map("=".join, track.metadata.items()))):
        return parse_channel_mask(int(match[1], 16), layout.nb_channels)
    return _get_channel_names(layout)


def read_parts(
    span: Span,
    demuxer: str,
    rate_hz: int | None = None,
    trim: Trim | None = None,
    **options: str,
) -> Parts:
    """Yield the single recording in `span`, resampled to `rate_hz` if that is given."""
    with open_container(span, demuxer, **options) as container:
        track = get_audio_track(container)
        delay_s = trim and trim.delay_s
        timeline = Timeline(get_video_start_s(container))
        has_timestamps = demuxer in _TIMESTAMPED_FORMATS and delay_s is None
        if track.codec_context.name == "flac":
            track.codec_context.options["err_detect"] = "crccheck+explode"
        if delay_s is not None:
            track.codec_context.options["flags2"] = "+skip_manual"
        frames = _decode_frames(container, track, timeline if has_timestamps else None)
        # A header may have the wrong rate and channel count for HE-AAC.
        first_frame = next(frames, None)
        format_source = first_frame or track.cctx
        layout, rate_hz = format_source.layout, rate_hz or format_source.rate
        blocks = _convert_to_blocks(
            chain([first_frame] if first_frame else [], frames), layout.nb_channels, rate_hz
        )
        duration_s = trim.duration_s if trim else get_duration_s(container, track)
        if trim and delay_s is not None:
            timeline.edits += [Edit(0, -delay_s), *trim.edits]
        if trim and duration_s:
            blocks = trim_padding(blocks, round(((delay_s or 0) + duration_s) * rate_hz))
        blocks = apply_edits(blocks, timeline.edits, rate_hz)
        frame_count = round(duration_s * rate_hz) or None
        yield Audio(
            rate_hz, layout.nb_channels, frame_count, blocks, _get_channel_layout(track, layout)
        )
