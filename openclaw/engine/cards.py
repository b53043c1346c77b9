"""The environment variables that show a process only its own GPUs."""

import os
from collections.abc import Sequence

from openclaw.errors import UserError


def visible_cards(gpus: Sequence[int]) -> dict[str, str]:
    """The changes to the environment that leave a process with only these cards.

    The numbers count within an outer `CUDA_VISIBLE_DEVICES`, as a scheduler expects, and otherwise as
    `nvidia-smi` does.
    """
    if not gpus:
        return {}
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus)), "CUDA_DEVICE_ORDER": order}
    allowed = [card.strip() for card in outer.split(",") if card.strip()]
    if max(gpus) >= len(allowed):
        raise UserError(
            f"The settings ask for card {max(gpus)}, but CUDA_VISIBLE_DEVICES={outer} allows {len(allowed)}. "
            "Cards are counted from 0 within that list."
        )
    return {"CUDA_VISIBLE_DEVICES": ",".join(allowed[index] for index in gpus)}
