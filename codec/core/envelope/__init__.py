"""The LP envelope, which both modes transmit as quantised LSFs."""
