"""Translates PyTorch's devices into the ring's device names."""

import torch

Device = torch.device | str | int


def resolve(device: Device) -> torch.device:
    """Returns the device in the form that `tensor.device` has, so that the two compare equal."""
    try:
        resolved = torch.device(device.strip().lower() if isinstance(device, str) else device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device is {device!r}: {error}") from None

    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {device!r}, and this PyTorch has no GPU")
    if resolved.type == "cuda" and resolved.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu") if resolved.type == "cpu" else resolved


def ring_name(device: torch.device) -> str | None:
    """Returns None if the ring does not support the device. PyTorch calls ROCm GPUs "cuda" too."""
    return {"cpu": "host", "cuda": str(device.index)}.get(device.type)


def resolve_for_ring(device: Device | None) -> tuple[torch.device, str]:
    """Returns the device and its ring name. None is the current GPU, or else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    resolved = resolve(device)
    name = ring_name(resolved)
    if name is None:
        raise ValueError(f"device is {resolved}, and must be the CPU, CUDA or ROCm")
    return resolved, name
