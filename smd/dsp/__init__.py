"""Signal processing that the discriminators and the codec both need."""
