"""On made-up data that is built so that it must, each of IEK, ADM and GID helps. Scores are of held-out cases."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from monai_climat.engines import ReportObjective
from monai_climat.inferers import ReportInferer
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.networks import EKAGen, ReportGenerator
from monai_climat.networks.ekagen.discriminative_map import DiscriminativeMap

START, END, FIRST_WORD = 1, 2, 3
SMALL = {"width": 16, "heads": 2, "feedforward": 16, "encoder_layers": 0, "decoder_layers": 1, "dropout": 0.0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def reports(words):
    """Word indices [cases, length] as tokens from the start token to the end token."""
    return functional.pad(functional.pad(words + FIRST_WORD, (1, 0), value=START), (0, 1), value=END)


def train(generator, batch, steps, teacher=None):
    objective = ReportObjective(generator, GlobalDistillationLoss(), teacher=teacher, momentum=teacher and 1.0).train()
    optimizer = torch.optim.Adam(generator.parameters(), 0.01, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        objective(batch).backward()
        optimizer.step()
    return generator.eval()


def share_right(generator, view, gate, tokens):
    """The share of the words that greedy decoding writes as in `tokens`."""
    with torch.no_grad():
        inferer = ReportInferer(max_length=tokens.shape[1] - 2)
        written = inferer.search(generator.decoder, generator.context(view, gate), gate)
    return (written == tokens[:, 1:-1]).float().mean().item()


def test_iek_lets_the_generator_word_findings_that_only_the_knowledge_describes():
    """Each finding has its own four words. The generator never trains on the last 16, so no learned bias can help."""
    tokens = reports(torch.randint(6, (64, 4)))
    gate = torch.eye(64)
    view = torch.zeros(64, 1, 1, 1)
    known = {"view": view[:48], "gate": gate[:48], "tokens": tokens[:48]}
    right = {}
    for knowledge in ("none", "rks"):
        options = {"num_findings": 64, "knowledge": knowledge, "pooling": "mean", "max_length": 6}
        generator = ReportGenerator(nn.Identity(), 1, 9, **SMALL, **options)
        if generator.knowledge:
            generator.knowledge.fit(generator.embed(tokens[:, 1:].tolist()), gate)
        right[knowledge] = share_right(train(generator, known, 50), view[48:], gate[48:], tokens[48:])
    assert right["rks"] > 0.9 and right["none"] < 0.4


class Stripes(nn.Module):
    """A classifier's encoder that responds to fine stripes, and to nothing else."""

    out_channels = 1

    def forward(self, image):
        return functional.avg_pool2d((image[..., ::2] - image[..., 1::2]).abs(), (8, 4))


def test_adm_shows_the_generator_where_the_classifier_saw_the_finding():
    """A striped lesion lies in one of four places. The generator's own backbone blurs the stripes away."""
    place = torch.randint(4, (96,))
    stripes = functional.one_hot(place, 4).view(-1, 1, 2, 2).repeat_interleave(8, 2).repeat_interleave(8, 3)
    images = 0.5 + 0.3 * stripes * torch.tensor([1, -1]).repeat(8) + 0.02 * torch.randn(96, 1, 16, 16)
    tokens = reports(place[:, None])
    right = {}
    for adm in (False, True):
        options = {"knowledge": "none", "adm": adm, "dilation": 1, "theta": 0.5}
        network = EKAGen(7, num_findings=2, classifier="tiny", backbone="tiny", pretrained=False, **SMALL, **options)
        network.classifier.encoder = Stripes()
        network.classifier.head = nn.Linear(1, 2)
        nn.init.constant_(network.classifier.head.weight, 50)
        network.generator.backbone = nn.Sequential(nn.AvgPool2d(8), nn.BatchNorm2d(1), nn.Conv2d(1, 64, 1))
        seen = network.observe(images)
        generator = train(
            network.generator, {"view": seen.masked[:48], "gate": seen.gate[:48], "tokens": tokens[:48]}, 80
        )
        right[adm] = share_right(generator, seen.masked[48:], seen.gate[48:], tokens[48:])
    assert right[True] > 0.9 and right[False] < 0.5


def test_gid_teaches_the_student_what_the_mask_dims():
    """The word to write shows faintly outside the mask, the inside is noise, and half of the training words are random.

    Alone, the student learns the noise by heart. The teacher sees the outside plainly, and passes the right words on.
    """
    word = torch.randint(4, (448,))
    whole = torch.cat([3 * functional.one_hot(word, 4), 0.5 * torch.randn(448, 12)], 1)[..., None, None]
    masked = DiscriminativeMap(gamma=0.15).dim(whole, (torch.arange(16) >= 4)[:, None, None])
    noisy = torch.where(torch.rand(448) < 0.5, torch.randint(4, (448,)), word)
    gate = torch.zeros(448, 2)
    batch = {"view": masked[:192], "whole": whole[:192], "gate": gate[:192], "tokens": reports(noisy[:192, None])}

    def new_generator():
        return ReportGenerator(nn.Identity(), 16, 7, num_findings=2, knowledge="none", **SMALL)

    teachers = {
        "none": None,
        "untrained": new_generator(),
        "trained": train(new_generator(), batch | {"view": whole[:192]}, 20),
    }
    right = {
        name: share_right(
            train(new_generator(), batch, 60, teacher), masked[192:], gate[192:], reports(word[192:, None])
        )
        for name, teacher in teachers.items()
    }
    assert right["trained"] > 0.15 + max(right["none"], right["untrained"])
