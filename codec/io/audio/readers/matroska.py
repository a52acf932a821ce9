"""Validates the structure of Matroska and WebM files, and splits concatenated ones.

FFmpeg treats truncation as the end of the file, and silently skips corrupt data.
"""

from codec.io.audio.backends import ffmpeg
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags
from codec.io.audio.source import Parts, make_corrupt_error, make_truncated_error

_EBML, _SEGMENT, _CLUSTER = 0x1A45DFA3, 0x18538067, 0x1F43B675
_SIGNATURE = _EBML.to_bytes(4)
_CLUSTER_CHILDREN = {0xA0, 0xA3, 0xA7, 0xAB, 0xAF, 0xBF, 0xE7, 0xEC, 0x5854}
_SEGMENT_CHILDREN = {0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770}
_KNOWN_ELEMENT_IDS = {_EBML, _SEGMENT, _CLUSTER, 0x1254C367, *_SEGMENT_CHILDREN, *_CLUSTER_CHILDREN}


def _measure_file_bytes(span: Span) -> int:
    """Validate the elements of the first Matroska file in `span`, and return their total size.

    Live recorders leave the sizes of segments and clusters unknown, so the scan descends into them.
    """
    offset = 0
    while header := span.read(offset, 12):
        id_bytes = 9 - header[0].bit_length()
        element_id = int.from_bytes(header[:id_bytes])
        if offset and element_id == _EBML:
            break
        if id_bytes >= len(header):
            raise make_truncated_error()
        if element_id not in _KNOWN_ELEMENT_IDS or not header[id_bytes]:
            trailing_data = span.slice(offset)
            if is_only_tags(trailing_data.slice(0, trailing_data.find(_SIGNATURE))):
                break
            raise make_corrupt_error()
        size_bytes = 9 - header[id_bytes].bit_length()
        unknown_size = 2 ** (7 * size_bytes) - 1
        size = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & unknown_size
        offset += id_bytes + size_bytes
        if offset + (0 if size == unknown_size else size) > span.size:
            raise make_truncated_error()
        offset += 0 if element_id in (_SEGMENT, _CLUSTER) else size
    return offset


def read_parts(span: Span) -> Parts:
    while span.size:
        size = _measure_file_bytes(span)
        yield from ffmpeg.read_parts(span.slice(0, size), "matroska")
        span = span.slice(span.find(_SIGNATURE, size))
