"""A WebDataset pipeline. Its data is a pattern, as in 'train-{000000..000019}.tar'."""

import webdataset
from torchvision import transforms

TRANSFORM = transforms.Compose(
    [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
)


def web_loader(pattern):
    samples = (
        webdataset.WebDataset(pattern, shardshuffle=100)
        .shuffle(100)
        .decode("pil")
        .to_tuple("jpg", "cls")
        .map_tuple(TRANSFORM, None)
        .batched(16)
    )
    return webdataset.WebLoader(samples, batch_size=None, num_workers=1)
