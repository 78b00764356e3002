import numpy as np
import pytest
from scipy.spatial.distance import cdist

from monai_climat.baselines import report as report_baselines
from monai_climat.errors import UserError
from monai_climat.metrics.report.text_overlap import bleu, bleu_statistics, scoring_words


@pytest.mark.parametrize("seed", range(5))
def test_the_fixed_report_is_the_one_that_trying_each_would_find(seed):
    rng = np.random.default_rng(seed)
    training, references = ([" ".join(rng.choice(list("abc"), rng.integers(3, 16))) for _ in range(20)] for _ in "tr")
    words = [scoring_words(reference) for reference in references]
    scores = [bleu(bleu_statistics([scoring_words(report)] * 20, words).sum(axis=0))[3] for report in training]
    assert report_baselines.best_fixed_report(training, references) == np.argmax(scores)


def test_the_fixed_report_needs_reports():
    with pytest.raises(UserError, match="at least one"):
        report_baselines.best_fixed_report([], ["Clear."])


def test_the_nearest_image_is_found_by_cosine():
    rng = np.random.default_rng(0)
    features, training = rng.normal(size=(17, 4)), rng.normal(size=(30, 4)) * rng.uniform(1, 9, (30, 1))
    nearest = report_baselines.nearest_training_images(features, training)
    assert nearest.tolist() == cdist(features, training, "cosine").argmin(axis=1).tolist()
