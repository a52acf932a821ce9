import numpy as np
import pytest
from support import read_programme

import codec
from codec.api.loss_simulation import GilbertLossModel, draw_loss_pattern


@pytest.mark.parametrize(("loss_fraction", "mean_burst"), [(0.03, 1), (0.1, 1), (0.1, 3), (0.6, 8)])
def test_loss_pattern_matches_rate_and_burst_length(loss_fraction, mean_burst):
    lost = draw_loss_pattern(300_000, loss_fraction, mean_burst, seed=1)
    burst_count = np.count_nonzero(lost[1:] & ~lost[:-1])
    assert lost.mean() == pytest.approx(loss_fraction, rel=0.04)
    assert lost.sum() / burst_count == pytest.approx(
        mean_burst if mean_burst > 1 else 1 / (1 - loss_fraction), rel=0.03
    )


def test_loss_pattern_depends_only_on_seed():
    model = GilbertLossModel(0.3, 4, seed=5)
    actual = np.concatenate([model.draw_losses(count) for count in (0, 1, 7, 92)])
    assert np.array_equal(actual, draw_loss_pattern(100, 0.3, 4, seed=5))
    assert not np.array_equal(actual, draw_loss_pattern(100, 0.3, 4, seed=6))
    assert (draw_loss_pattern(9, 0, 3).sum(), draw_loss_pattern(9, 1, 3).sum()) == (0, 9)


@pytest.mark.parametrize("settings", [(0.9, 3), (0.1, 0.5), (0.1, np.nan), (0.1, 2, -1)])
def test_loss_model_rejects_invalid_settings(settings):
    with pytest.raises(codec.InputError):
        GilbertLossModel(*settings)


def test_decoder_drops_packets_of_loss_pattern():
    encoded = codec.encode(read_programme(0, 3), 16_000, low_delay=True)
    decoder = codec.Decoder(packet_loss=0.2, loss_burst=3, loss_seed=7)
    samples = np.r_[decoder.push(encoded.data), decoder.flush()]
    lost = draw_loss_pattern(len(encoded.log), 0.2, 3, 7)
    assert decoder.dropped_packets == lost.sum()
    differs = samples != codec.decode(encoded.data)[0]
    assert differs.argmax() // 256 == lost.argmax()
