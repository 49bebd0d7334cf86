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
