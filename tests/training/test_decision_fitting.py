import numpy as np
import pytest
from signals import write_corpus
from support import read_programme

from codec.bitstream.framing import ACELP
from codec.encoder.mode_decision.perceptual_distortion import FEATURE_COUNT
from codec.encoder.mode_decision.registry import InLoopDecider
from codec.encoder.mode_decision.selection import load_default_params
from codec.training.decision.__main__ import fit_mode_decision
from codec.training.decision.coding import Item, draw_items, round_trip_item
from codec.training.decision.rules import record_trials, replay_decisions
from codec.training.decision.scores import ScoredVariants, fit_score_weights
from smd.training.corpus import list_recordings

ITEM = Item(read_programme(2, 8), is_speech=False, kbps=13.2, low_delay=False)  # 3 s of each


def test_fit_score_weights_recovers_known_weights_despite_segment_offsets():
    rng = np.random.default_rng(0)
    weights, features = rng.uniform(0, 0.02, FEATURE_COUNT), rng.random((60, 6, FEATURE_COUNT))
    losses = (features @ weights + rng.random((60, 1)))[..., None]
    losses[0, 0] = np.nan
    actual = fit_score_weights(ScoredVariants(losses, features, rng.random((60, 6, 2))), 0)
    assert actual == pytest.approx([*weights, 0, 0], abs=1e-4)


def test_replay_decisions_mostly_matches_encoder():
    params = load_default_params()[0]
    [modes] = replay_decisions(record_trials([ITEM], params), params, use_estimator=False)
    assert (
        np.mean(
            modes
            == round_trip_item(ITEM, InLoopDecider("closed-loop"), params)[1]["mode"][: len(modes)]
        )
        > 0.8
    )


def test_fit_mode_decision_on_tiny_corpus_selects_acelp_for_speech(tmp_path, monkeypatch):
    for module in "pesq", "zimtohrli", "cma":
        pytest.importorskip(module)
    monkeypatch.setattr(
        "codec.training.decision.__main__.draw_items",
        lambda *arguments: draw_items(*arguments)[::3],
    )
    all_params = fit_mode_decision(list_recordings(write_corpus(tmp_path)), effort=0.01)
    is_acelp = (
        round_trip_item(ITEM, InLoopDecider("closed-loop"), all_params[0])[1]["mode"] == ACELP
    )
    assert is_acelp[:45].mean() > is_acelp[49:].mean() + 0.3
