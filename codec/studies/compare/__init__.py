"""Several deciders on the same audio, against the closed loop."""
