"""The default discriminator, a small recurrent network."""
