"""The colours of the two modes and of their signal classes, in every plot."""

MODE_COLOURS = {"acelp": "#d55e00", "mdct": "#0072b2"}
CLASS_COLOURS = {"speech": MODE_COLOURS["acelp"], "music": MODE_COLOURS["mdct"]}
