"""El-Maleh's discriminator: LSFs and zero crossings, frame by frame."""
