"""Where a network runs, in which precision and in which memory layout."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from monai_climat.errors import UserError, require_choice

PRECISIONS = ("auto", "float32", "bfloat16")
SMALL_NETWORK = 1_000_000  # parameters; below this, casting costs more than bfloat16 saves
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def choose_device(device: str | torch.device = "auto") -> torch.device:
    """The device of this name. With "auto" it is this process's GPU if torch can run on it, and otherwise the CPU."""
    own_gpu = int(os.environ.get("LOCAL_RANK", "0"))
    if device == "auto":
        return torch.device("cuda", own_gpu) if _is_usable_gpu(own_gpu) else torch.device("cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise UserError(f"Unknown device '{device}'. Use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    gpu = int(index or own_gpu)
    if not _is_usable_gpu(gpu):
        raise UserError(
            f"The device '{device}' is not available on this machine, or torch {torch.__version__} has no kernels "
            "for it. Use --device auto or cpu, or install a torch that was built for it."
        )
    return torch.device("cuda", gpu)


def _is_usable_gpu(index: int) -> bool:
    """A build of torch has binaries (sm) for one generation each, and code (compute) that later ones can compile."""
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        return False
    if torch.version.hip:
        return True
    major, minor = torch.cuda.get_device_capability(index)
    for architecture in torch.cuda.get_arch_list():
        kind, number = architecture.split("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"the CPU with {torch.get_num_threads()} thread(s)"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL")).upper()
    is_allowed = limit in ("ALL", "DEFAULT") or any(word in limit for word in ("BF16", "FP16", "AMX", "AVX10"))
    # Not every supported torch has a public test for this. Without the private one, float32 is used.
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return is_allowed and torch.backends.mkldnn.enabled and is_supported()


def _is_slow_in_bfloat16(module: nn.Module) -> bool:
    """Grouped convolutions are slower in bfloat16 on a CPU, unless their network says that it deals with them."""
    if getattr(module, "bfloat16_ready", False):
        return False
    return getattr(module, "groups", 1) != 1 or any(_is_slow_in_bfloat16(child) for child in module.children())


def choose_precision(precision: str, device: torch.device, network: nn.Module) -> str:
    """The precision of this name. With "auto" it is bfloat16 where that is faster, and otherwise float32."""
    require_choice("precision", precision, PRECISIONS)
    if precision != "auto":
        return precision
    member = getattr(network, "members", [network])[0]
    is_large = sum(parameter.numel() for parameter in member.parameters()) >= SMALL_NETWORK
    is_faster = is_large and has_bfloat16(device) and not (device.type == "cpu" and _is_slow_in_bfloat16(network))
    return "bfloat16" if is_faster else "float32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=precision == "bfloat16")


@contextmanager
def true_float32(device: torch.device, precision: str) -> Iterator[None]:
    """Keep a GPU from rounding float32 convolutions to TF32, which it does by default."""
    if device.type == "cuda" and precision == "float32":
        with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
            yield
    else:
        yield


def place(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network to the device, with its convolutions channels-last."""
    for module in network.to(device).modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.to(memory_format=CHANNELS_LAST[module.weight.ndim])
    return network


def as_image(image: Tensor) -> Tensor:
    """Cached images (uint8 or float16) as channels-last float32 in 0..1."""
    scaled = image / 255 if image.dtype == torch.uint8 else image.float()
    return scaled.contiguous(memory_format=CHANNELS_LAST[image.ndim])


def to_device(batch: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """Copy a batch without waiting for the device. Its "image" travels compact, and is expanded there."""
    moved = {key: item.to(device, non_blocking=True) for key, item in batch.items()}
    if "image" in moved:
        moved["image"] = as_image(moved["image"])
    return moved
