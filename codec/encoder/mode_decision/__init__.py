"""Selects ACELP or MDCT for each packet, and registers the deciders that do so."""
