"""Several processes under `torchrun`. With one process, each of these does the obvious thing."""

import os
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


def start(device: torch.device) -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))


def stop() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_writer() -> bool:
    return rank() == 0


def gather(value: T) -> list[T]:
    """Every process's value, in rank order, on every process."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def barrier() -> None:
    """Wait until every process has come this far."""
    gather(None)


def share_buffers(module: torch.nn.Module) -> None:
    """Give every process the first one's batch-norm statistics."""
    if world_size() > 1:
        for buffer in module.buffers():
            if buffer.is_floating_point() and buffer.numel():
                dist.broadcast(buffer, 0)
