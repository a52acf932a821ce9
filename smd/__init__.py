"""Speech/music discriminators that read a codec's own per-frame analysis."""

from smd.dsp.sources import register_package

register_package(__name__, __file__)
