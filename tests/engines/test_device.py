import pytest
import torch
from torch import nn

from monai_climat.engines.device import choose_device, choose_precision
from monai_climat.errors import UserError

LARGE, SMALL = nn.Conv2d(512, 512, 3), nn.Conv2d(8, 8, 3)
DEPTHWISE = nn.Sequential(LARGE, nn.Conv2d(8, 8, 3, groups=8))


@pytest.mark.parametrize(
    ("instructions", "cap", "network", "expected"),
    [
        (True, "ALL", LARGE, "bfloat16"),
        (False, "ALL", LARGE, "float32"),
        (True, "AVX2", LARGE, "float32"),
        (True, "ALL", SMALL, "float32"),
        (True, "ALL", DEPTHWISE, "float32"),
    ],
)
def test_automatic_precision_takes_bfloat16_only_where_it_is_faster(monkeypatch, instructions, cap, network, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    assert choose_precision("auto", torch.device("cpu"), network) == expected
    assert choose_precision("float32", torch.device("cpu"), network) == "float32"


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(UserError, match=name):
        choose_device(name)


def test_a_kind_of_device_that_has_never_been_run_is_refused():
    with pytest.raises(UserError, match="Unknown device 'mps'"):
        choose_device("mps")


@pytest.mark.parametrize(
    ("capability", "built_for", "expected"),
    [
        ((8, 6), ["sm_75", "sm_80"], "cuda"),
        ((6, 1), ["sm_75", "sm_80", "compute_90"], "cpu"),
        ((12, 0), ["sm_80", "sm_90a"], "cpu"),
        ((12, 0), ["sm_80", "compute_90"], "cuda"),
    ],
)
def test_auto_takes_a_gpu_only_if_torch_has_kernels_for_it(monkeypatch, capability, built_for, expected):
    answers = {"is_available": True, "device_count": 1, "get_device_capability": capability, "get_arch_list": built_for}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert choose_device("auto").type == expected


def test_without_torchs_private_test_for_bfloat16_the_cpu_uses_float32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert choose_precision("auto", torch.device("cpu"), LARGE) == "float32"
