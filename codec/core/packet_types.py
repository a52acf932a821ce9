"""The packet types, which apply to both modes. Format 1 has the first three."""

from smd.dsp.jit import kernel

(
    PREDICTED,
    KEY,  # parses without the preceding packets
    NO_DATA,  # is concealed: the encoder's fallback when nothing fits
    CNG,  # comfort noise: levels only, with the previous envelope
    SID,  # silence descriptor: comfort noise with its own envelope
    INDEPENDENT,  # a key packet whose synthesis also tolerates the loss of its predecessors
    INDEPENDENT_FEC,  # the same, followed by in-band FEC for the previous packet
) = range(0, 14, 2)


@kernel
def is_key_type(packet_type: int) -> bool:
    return packet_type == KEY or packet_type >= SID


@kernel
def is_cng_type(packet_type: int) -> bool:
    return packet_type in (CNG, SID)
