import torch
from torchcodec.decoders import decode_image
from torchvision.transforms import v2 as T

transform = T.Compose(
    [
        T.Resize(256, antialias=True),
        T.CenterCrop(224),
        T.ToDtype(torch.float32, scale=True),
        T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def load(path):
    return transform(decode_image(path))
