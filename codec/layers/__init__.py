"""The layers that format 2 adds to the core: the second channel, and the band above 7.25 kHz."""
