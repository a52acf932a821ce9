"""Offline segmentation of a recording into four classes.

frames -> features (`gru`, causal) -> beat and key -> network (+-16 s) -> boundary search
"""

LABELS = ("speech", "music", "speech_over_music", "inactive")
DEFAULT_MIN_DURATION_S = 2.0
