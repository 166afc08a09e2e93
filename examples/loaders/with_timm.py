"""timm's training loader. A cell has no GPU, so its prefetcher stays on the CPU."""

import torch
from timm.data import create_dataset, create_loader


def timm_loader(root):
    return create_loader(
        create_dataset("", root),
        input_size=224,
        batch_size=16,
        is_training=True,
        auto_augment="rand-m9",
        num_workers=1,
        device=torch.device("cpu"),
    )
