"""Greedy decoding of 126 tokens at the paper's size, from 361 encoded patches an image.

Baseline: a BART decoder of the same size in Hugging Face's `generate`, with its cache, in its default float32.
Ours: `ReportInferer`, in the precision asked for, with the knowledge. Both include projecting the image's keys.

transformers is not a dependency, since MONAI would import it at every start. `make benchmarks` installs it apart.
"""

from pathlib import Path

import torch

from benchmarks.paper_reporter import END, START, TOKENS, VOCABULARY, paper_network, paper_preset, timed
from monai_climat.engines.device import autocast, choose_precision
from monai_climat.inferers import ReportInferer

IMAGES = {"small": 16, "large": 48}
PATCHES = 19 * 19


def prepare(folder: Path, size: str, device: str) -> None:
    shape = (IMAGES[size], PATCHES, paper_preset()["network_def"]["width"])
    torch.save(torch.randn(shape, generator=torch.Generator().manual_seed(0)), folder / "memory.pt")


def baseline(folder: Path, size: str, device: str, beams: int = 1) -> float:
    from transformers import BartConfig, BartForConditionalGeneration
    from transformers.modeling_outputs import BaseModelOutput

    sizes, memory = paper_preset()["network_def"], torch.load(folder / "memory.pt").to(device)
    config = BartConfig(
        vocab_size=VOCABULARY,
        d_model=sizes["width"],
        encoder_layers=0,
        decoder_layers=sizes["decoder_layers"],
        decoder_attention_heads=sizes["heads"],
        decoder_ffn_dim=sizes["feedforward"],
        activation_function="relu",
        max_position_embeddings=128,
        pad_token_id=0,
        decoder_start_token_id=START,
        eos_token_id=END,
        forced_eos_token_id=None,
    )
    model = BartForConditionalGeneration(config).eval().to(device)

    def write(tokens: int) -> None:
        encoded = BaseModelOutput(last_hidden_state=memory)
        model.generate(encoder_outputs=encoded, min_new_tokens=tokens, max_new_tokens=tokens, num_beams=beams)

    write(4)
    return timed(lambda: write(TOKENS), device)


def ours(folder: Path, size: str, device: str, precision: str = "auto", beams: int = 1) -> float:
    network, memory = paper_network().to(device), torch.load(folder / "memory.pt").to(device)
    gate = memory.new_zeros(len(memory), 14).bool()
    precision = choose_precision(precision, memory.device, network)

    def write(tokens: int) -> None:
        with torch.no_grad(), autocast(memory.device, precision):
            context = network.decoder.context(memory, memory[:, :tokens])  # any values serve as the knowledge
            ReportInferer(beams=beams, max_length=tokens).search(network.decoder, context, gate)

    write(4)
    return timed(lambda: write(TOKENS), device)
