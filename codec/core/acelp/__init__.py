"""The speech path: algebraic code-excited linear prediction."""
