"""The layers' blocks, mask and quantising."""
