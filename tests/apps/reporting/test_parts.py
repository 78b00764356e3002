import numpy as np
import pandas as pd
import torch
from monai.bundle import ConfigParser

from monai_climat.apps.reporting.corpus import Corpus, decode_reports
from monai_climat.apps.reporting.knowledge import fit_knowledge
from monai_climat.data.reports.findings import FINDINGS, label_reports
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


def test_only_the_sentences_that_state_a_finding_get_the_findings_weight():
    vocabulary = Vocabulary.fit(TEXTS, min_count=1)
    corpus = Corpus.encode(TEXTS, label_reports(TEXTS), vocabulary, "rules")
    targets = corpus.targets(None, np.arange(4), 128)
    weighted = [row[marked] for row, marked in zip(targets, corpus.stating_tokens(targets), strict=True)]
    assert decode_reports(weighted[2:], vocabulary) == ["Left pleural effusion. Mild cardiomegaly.", ""]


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


def test_no_text_that_fewer_than_three_people_wrote_enters_the_knowledge():
    texts = ["No effusion. The spine is straight."] * 3 + ["Left rib fracture."] * 4
    texts += [f"Mild cardiomegaly. The {part} is straight." for part in ("aorta", "trachea", "spine")]
    people = pd.Series([*"abc", *"dddd", *"efg"])
    vocabulary = Vocabulary.fit(texts, min_count=1)
    corpus = Corpus.encode(texts, label_reports(texts), vocabulary, "rules")
    generator = ReportGenerator(torch.nn.Identity(), 4, len(vocabulary), width=8, max_length=12)
    embedded = []
    chosen = fit_knowledge(
        generator.knowledge, lambda tokens: embedded.extend(tokens) or generator.embed(tokens), corpus, people, 3
    )
    standing = {
        name: text
        for name, text in zip(FINDINGS, decode_reports(map(np.array, chosen), vocabulary), strict=True)
        if text
    }
    assert standing == {"cardiomegaly": "Mild cardiomegaly.", "no_finding": texts[0]}
    words = {vocabulary.words[token] for tokens in embedded for token in tokens}
    assert "spine" in words and not words & {"aorta", "trachea", "rib"}
    assert not generator.knowledge.pks[FINDINGS.index("fracture")].any()


def test_a_frozen_teachers_stored_states_give_its_loss_and_a_moving_teacher_follows_the_student():
    torch.manual_seed(0)
    student, teacher = (ReportGenerator(torch.nn.Identity(), 4, 9, width=8, feedforward=8).eval() for _ in range(2))
    for generator in (student, teacher):
        generator.knowledge.fit(torch.randn(14, 128, 8), torch.eye(14))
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
