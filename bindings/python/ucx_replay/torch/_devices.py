"""PyTorch's devices, as the ring names them."""

import torch

Device = torch.device | str | int


def resolve(device: Device) -> torch.device:
    """With its index, so that it equals the device of a tensor that is on it."""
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
    """None if the transport has no engine for such a device. ROCm's are "cuda" too."""
    return {"cpu": "host", "cuda": str(device.index)}.get(device.type)
