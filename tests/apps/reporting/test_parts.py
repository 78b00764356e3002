import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

from monai_climat.apps.reporting.corpus import Corpus, decode_reports
from monai_climat.apps.reporting.thresholds import fit_thresholds
from monai_climat.data.reports.findings import label_reports
from monai_climat.data.reports.text import Vocabulary
from monai_climat.engines import ReportObjective
from monai_climat.inferers import ReportOutline
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.networks import ReportGenerator
from monai_climat.transforms import RandBatchAugment
from tests.apps.reporting.runs import CONFIG

TEXTS = ["The spine is straight. Left pleural effusion. Mild cardiomegaly."] * 3 + ["No effusion."]


def test_findings_come_first_under_headings_that_the_reader_never_sees():
    vocabulary = Vocabulary.fit(TEXTS, min_count=1)
    corpus, size = Corpus.encode(TEXTS, label_reports(TEXTS), vocabulary, "rules"), len(vocabulary)
    definition = corpus.outline(np.arange(4))
    del definition["_target_"]
    targets = corpus.targets(ReportOutline(**definition), np.arange(4), 128)
    assert [(row[row >= size] - size).tolist() for row in targets[2:]] == [[1, 9, 13], [13]]
    assert decode_reports(targets[2:], vocabulary) == [
        "Mild cardiomegaly. Left pleural effusion. The spine is straight.",
        "No effusion.",
    ]
    assert corpus.targets(None, np.arange(4), 9)[0].tolist() == [1, *vocabulary.encode("The spine is straight."), 2]


def test_nothing_after_the_end_token_is_read():
    vocabulary = Vocabulary.fit(TEXTS, min_count=1)
    tokens = [*vocabulary.encode("No effusion."), Vocabulary.EOS, *vocabulary.encode("Mild cardiomegaly.")]
    assert decode_reports(np.array([tokens]), vocabulary) == ["No effusion."]


def test_training_never_swaps_left_and_right():
    options = ConfigParser.load_config_files(CONFIG)["augmentation"]
    del options["_target_"], options["keys"]
    images = torch.zeros(64, 1, 32, 32)
    images[..., :10] = 1
    augmented = RandBatchAugment(**options).set_random_state(0)(images)
    assert augmented[..., 16:].max() < 0.05


def test_calibrated_probabilities_get_half_the_best_f1_and_a_common_finding_its_own_threshold():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(20_000, 3, generator=generator) * 1.5 - torch.tensor([2.0, 2.0, 12.0])
    labels = torch.rand(logits.shape, generator=generator) < logits.sigmoid()
    thresholds = fit_thresholds(logits, labels)
    on = logits.sigmoid() > thresholds
    f1 = 2 * (on & labels).sum() / (on.sum() + labels.sum())
    torch.testing.assert_close(thresholds, (f1 / 2).expand(3), atol=0.04, rtol=0)
    shifted = fit_thresholds(logits + torch.tensor([1.0, 0, 0]), labels).logit()
    assert shifted[0] - shifted[1] == pytest.approx(1, abs=0.25)


def test_a_frozen_teachers_stored_states_give_its_loss_and_a_moving_teacher_follows_the_student():
    torch.manual_seed(0)
    student, teacher = (ReportGenerator(torch.nn.Identity(), 4, 9, width=8, feedforward=8).eval() for _ in range(2))
    for generator in (student, teacher):
        generator.knowledge.fit(torch.randn(14, 8), torch.eye(14))
    tokens, gate = torch.tensor([[1, 5, 6, 2]]), torch.ones(1, 14)
    batch = {"view": torch.rand(1, 4, 2, 2), "whole": torch.rand(1, 4, 2, 2), "tokens": tokens, "gate": gate}
    batch["teacher_states"] = teacher.decoder(tokens, teacher.context(batch["whole"], gate))
    loss, given = GlobalDistillationLoss(), tokens[:, :-1]
    expected = loss(student(batch["view"], given, gate), tokens[:, 1:], teacher(batch["whole"], given, gate))
    before = teacher.decoder.head.weight.clone()
    for momentum in (None, 0.75):
        objective = ReportObjective(student, loss, teacher=teacher, momentum=momentum)
        torch.testing.assert_close(objective(batch), expected)
        objective.after_step()
    torch.testing.assert_close(teacher.decoder.head.weight, 0.75 * before + 0.25 * student.decoder.head.weight)
    assert objective.train().network.training and not teacher.training
