"""Tuning of the decision rule of `fuchs`."""

import numpy as np

from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME
from smd.evaluation.trials import GroundTruth
from smd.fuchs.discriminator import HysteresisParams
from smd.training.fuchs_rule import FastRuleEvaluator, ScoredExample, evaluate_rule, tune_rule


def generate_examples(bias):
    """Yield scores of `bias` + 3 for speech and `bias` - 3 for music, with noise and pauses."""
    rng, segments = np.random.default_rng(0), np.arange(100)
    labels = {"speech": segments >= 0, "music": segments < 0, "SabM": segments // 20 % 2 == 0}
    for name, is_speech in 2 * [*labels.items(), ("SoM", None)]:
        activity = np.where(rng.random(400) < 0.6, SCORED_FRAME, INACTIVE_FRAME).astype(np.uint8)
        mean = np.zeros(400) if is_speech is None else 6 * is_speech.repeat(4) - 3
        scores = (bias + mean + rng.normal(0, 2, (2, 400)))[:, activity == SCORED_FRAME]
        short, long = (np.array(row, np.float32) for row in scores)
        yield ScoredExample(
            short, long, activity, GroundTruth(name, is_speech, segments > 0, 0 * segments)
        )


def test_fast_rule_evaluator_matches_discriminator():
    scored, rng = [*generate_examples(0)], np.random.default_rng(1)
    evaluator = FastRuleEvaluator(scored, 3)
    for _ in range(20):
        rule = HysteresisParams(*rng.uniform(0.1, 4, 6).tolist())
        assert evaluator(rule) == evaluate_rule(scored, rule, "stc/ltc", 3)


def test_tune_rule_compensates_large_bias():
    scored = [*generate_examples(8)]
    assert evaluate_rule(scored, HysteresisParams(), "stc/ltc", 3)["SvM"] == 50
    assert evaluate_rule(scored, tune_rule(scored, "stc/ltc", 3), "stc/ltc", 3)["SvM"] > 98
