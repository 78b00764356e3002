from itertools import product

import pytest
import torch

from monai_climat.accelerate import onednn
from monai_climat.inferers import ReportInferer, ReportOutline
from monai_climat.inferers.decoding_steps import CachedSteps
from monai_climat.networks import EKAGen

START, END = 1, 2
IMAGES = torch.rand(7, 1, 24, 24, generator=torch.Generator().manual_seed(0))
GATES = torch.rand(7, 14, generator=torch.Generator().manual_seed(1)) > 0.7


def make_network(vocab_size=9):
    """Random weights that write reports of several lengths."""
    torch.manual_seed(8)
    network = EKAGen(vocab_size, classifier="tiny", pretrained=False, width=16, feedforward=16, max_length=14).eval()
    network.generator.knowledge.rks.normal_()
    for parameter in network.decoder.parameters():
        if parameter.ndim == 2:
            parameter.data.normal_(std=0.25)
    network.decoder.positions.weight.data *= 4
    return network


def write(network, images=IMAGES, gates=GATES, **options):
    return ReportInferer(**options)(images, network, gate=gates)


@pytest.mark.parametrize(("beams", "bonus"), [(1, 0.0), (3, 1.0)])
@pytest.mark.parametrize("steps", ["cached", "graph"])
def test_cached_and_uncached_decoding_give_the_same_tokens_alone_or_in_a_batch(steps, beams, bonus):
    network, options = make_network(), {"beams": beams, "length_bonus": bonus, "no_repeat": 2}
    tokens = write(network, steps=steps, **options)
    assert len(set((tokens > 0).sum(1).tolist())) > 2, "reports must end at different steps to test dropping them"
    assert torch.equal(tokens, write(network, steps="uncached", **options))
    for row in range(len(IMAGES)):
        assert torch.equal(tokens[row], write(network, IMAGES[[row]], GATES[[row]], steps=steps, **options)[0])


@pytest.mark.parametrize(("reduced", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_cached_steps_give_the_logits_of_reading_the_whole_report_in_float32(reduced, tolerance, monkeypatch):
    monkeypatch.setattr(onednn, "FEWEST_PACKED_WEIGHTS", 300)  # so that some of these tiny layers are packed
    network = make_network()
    tokens = torch.randint(9, (7, 1, 12), generator=torch.Generator().manual_seed(2))
    with torch.no_grad():
        context = network.generator.context(network.observe(IMAGES, GATES).masked, GATES)
        expected = network.decoder.head(network.decoder(tokens[:, 0], context))
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
            steps = CachedSteps(network.decoder, context, 1, 12)
            found = torch.cat([steps.logits(tokens[..., :length]) for length in range(1, 13)], 1)
    assert expected.std() > 0.5 and (found - expected).abs().max() < tolerance
    assert type(network.decoder.head) is torch.nn.Linear


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("reduced", [False, True])
def test_the_cuda_graph_gives_the_same_tokens(beams, reduced):
    case = make_network().cuda(), IMAGES.cuda(), GATES.cuda()
    with torch.autocast("cuda", torch.bfloat16, enabled=reduced):
        graph, plain = (write(*case, beams=beams, length_bonus=1.0, steps=steps) for steps in ("graph", "cached"))
    assert (graph == plain).float().mean() >= (0.8 if reduced else 1)


def test_greedy_takes_the_likeliest_token_and_pads_after_the_end():
    network = make_network()
    for image, gate, written in zip(IMAGES, GATES, write(network).tolist(), strict=True):
        tokens = [START]
        while tokens[-1] != END and len(tokens) <= 14:
            tokens.append(END + int(network(image[None], torch.tensor([tokens]), gate[None])[0, -1, END:].argmax()))
        assert written == tokens[1:] + [0] * (15 - len(tokens))


def test_a_beam_wide_enough_finds_the_best_of_all_reports():
    network, image, gate = make_network(5), IMAGES[:1], GATES[:1]
    reports = [[*words, END][:3] for count in range(4) for words in product((3, 4), repeat=count)]

    def score(report, bonus):
        logits = network(image, torch.tensor([[START, *report[:-1]]]), gate)[0].log_softmax(-1)
        return sum(logits[step, token].item() + bonus * (token != END) for step, token in enumerate(report))

    for bonus in (0.0, 3.0):
        found = write(network, image, gate, beams=15, length_bonus=bonus, max_length=3)[0]
        assert found[found > 0].tolist() == max(reports, key=lambda report: score(report, bonus))


def test_banned_tokens_and_repeated_runs_are_never_written():
    for report in write(make_network(), beams=2, length_bonus=9.0, no_repeat=2, banned=[4]).tolist():
        report = [token for token in report if token]
        pairs = list(zip(report, report[1:], strict=False))
        assert len(set(pairs)) == len(pairs) and not {START, 4} & set(report)


def test_each_image_is_encoded_once_and_finished_reports_leave_the_batch():
    network, encoded, batches = make_network(), [], []
    for module in (network.classifier.encoder, network.generator.transformer):
        module.register_forward_hook(lambda *_: encoded.append(1))
    network.decoder.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0].shape))
    lengths = (write(network) > 0).sum(1)
    assert len(encoded) == 3  # the classifier's encoder reads the whole image and the masked one
    assert batches == [(int((lengths > step).sum()), 1) for step in range(lengths.max())]


@pytest.mark.parametrize("steps", ["cached", "graph"])
def test_an_outline_puts_one_sentence_under_each_learned_heading_that_the_gate_has_on(steps):
    network, outline = make_network(9 + 14), ReportOutline(first_heading=9, full_stop=3, findings=[0, 2, 5])
    network.decoder.head.bias.data[3] += 4
    reports = write(network, beams=3, outline=outline, no_repeat=0, steps=steps).tolist()
    assert GATES[:, [0, 2, 5]].sum(1).max() > 1
    for report, gate in zip(reports, GATES, strict=True):
        places = [place for place, token in enumerate(report) if token >= 9]
        assert [report[place] - 9 for place in places] == [f for f in (0, 2, 5) if gate[f]] + [13]
        assert [place + 1 for place in range(places[-1]) if report[place] == 3] == places[1:]
        assert places[0] == 0 and report[1] != END
