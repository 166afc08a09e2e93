"""Compare each resize of fast_images with Pillow's, on the same pixels.

Later steps, such as Solarize, can turn one level into a hundred. So a change is judged here.
"""

from __future__ import annotations

import time
from typing import Any, Iterator

from ..protocol.patching import PatchedFacts

# It reads the larger number of samples if the time allows, and always the smaller one.
FEWEST_SAMPLES, MOST_SAMPLES = 64, 512
SECONDS = 2.0


def compare_resizes(fast_images: Any, sizes: Iterator[int], is_exact: bool) -> PatchedFacts:
    """Load batches in this process. `sizes` loads the next, and yields its number of samples."""
    import numpy as np
    from PIL import Image

    resize = fast_images.resize_pixels
    largest, means, images = [0], [], []

    def compared(pixels: Any, size: Any, resample: int) -> Any:
        result = resize(pixels, size, resample)
        reference = Image.fromarray(np.ascontiguousarray(pixels[..., :3])).resize(size, resample)
        gaps = np.abs(np.asarray(reference, np.int16) - result[..., :3])
        largest.append(int(gaps.max()))
        means.append(float(gaps.mean()))
        return result

    def load(image: Any) -> Any:
        images.append(bool(image.tile))
        return plain_load(image)

    plain_load = fast_images.FastJpegFile.load
    fast_images.resize_pixels, fast_images.FastJpegFile.load = compared, load
    samples, deadline = 0, time.process_time() + (0 if is_exact else SECONDS)
    try:
        for size in sizes:
            samples += size
            is_late = time.process_time() > deadline
            if samples >= MOST_SAMPLES or (samples >= FEWEST_SAMPLES and is_late):
                break
    finally:
        fast_images.resize_pixels, fast_images.FastJpegFile.load = resize, plain_load
    return {
        "samples": samples,
        "images": sum(images),
        "resizes": len(means),
        "max_abs_diff": max(largest),
        "mean_abs_diff": sum(means) / max(1, len(means)),
        "turbojpeg": fast_images.turbojpeg_path() is not None,
    }
