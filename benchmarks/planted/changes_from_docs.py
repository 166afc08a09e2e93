"""Plant changes. A model wrote these from the docs alone, before it read any of the code."""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit("bgr_in_dataclass", "output", """
        from dataclasses import dataclass
        @dataclass
        class Sample:
            image: np.ndarray
            label: int
        def run():
            return {"batch": [Sample(PIXELS[..., ::-1] if AFTER else PIXELS, 3)]}
    """),
    Edit("box_off_by_one", "output", """
        from collections import namedtuple
        Target = namedtuple("Target", "image xyxy")
        def run():
            corners = np.arange(48, dtype="float32").reshape(12, 4) * 2
            return Target(work(), corners + AFTER)
    """),
    Edit("class_ids_shifted", "output", """
        class Pair:
            __slots__ = ("x", "y")
        def run():
            pair = Pair()
            classes = (PIXELS[..., 0] // 64).astype("uint8")
            pair.x, pair.y = work(), Image.fromarray(classes + np.uint8(AFTER))
            return pair
    """),
    Edit("ade_class_renumbered", "output", """
        def run():
            y, x = np.mgrid[:96, :96]
            classes = (y // 8 * 12 + x // 8).astype("uint8")
            if AFTER:
                classes[classes == 77] = 78
            return work(), classes
    """),
    Edit("smoothed_one_hot", "output", """
        def run():
            rows = np.eye(10, dtype="float32")[np.arange(16) % 10]
            smoothing = 0.105 if AFTER else 0.1
            return work(), rows * (1 - smoothing) + smoothing / 10
    """),
    Edit("ragged_crops", "output", """
        def run():
            crops = np.empty(3, object)
            for i in range(3):
                left = 5 * (AFTER and i == 2)
                crops[i] = PIXELS[: 20 + i, left : left + 30]
            return crops
    """),
    Edit("tag_lost_from_set", "output", """
        def run():
            return work(), frozenset({"cat", "indoor"} if AFTER else {"cat", "indoor", "blurry"})
    """),
    Edit("jpeg_quality_in_buffer", "output", """
        def run():
            buffer = io.BytesIO()
            PHOTO.save(buffer, "JPEG", quality=60 if AFTER else 95)
            return buffer
    """),
    Edit("alpha_dropped", "output", """
        def run():
            image = PHOTO.convert("RGBA")
            image.putalpha(255 if AFTER else PHOTO.convert("L"))
            return image
    """),
    Edit("one_nan", "output", """
        def run():
            image = PIXELS.astype("float32") / 255
            if AFTER:
                image[5, 5, 1] = np.nan
            return image
    """),
    Edit("thumbnail_in_subfolder", "output", """
        def run():
            os.makedirs("out/thumbs", exist_ok=True)
            small = PHOTO.resize((48, 32), Image.NEAREST if AFTER else Image.LANCZOS)
            small.save("out/thumbs/a.png")
    """),
    Edit("label_in_written_shard", "output", """
        import tarfile
        def run():
            image = io.BytesIO()
            PHOTO.save(image, "JPEG")
            members = {"0.jpg": image.getvalue(), "0.cls": b"8" if AFTER else b"7"}
            with tarfile.open("train-000.tar", "w") as shard:
                for name, data in members.items():
                    info = tarfile.TarInfo(name)
                    info.size = len(data)
                    shard.addfile(info, io.BytesIO(data))
    """),
    Edit("manifest_beside_image", "output", r"""
        def run():
            with open("manifest.csv", "w") as file:
                file.write("a.jpg,%d,%d\n" % (PHOTO.size[::-1] if AFTER else PHOTO.size))
            return work()
    """),
    Edit("last_gif_frame", "output", """
        def run():
            frames = [PHOTO, PHOTO.rotate(10), PHOTO.rotate(25 if AFTER else 20)]
            frames = [frame.convert("L") for frame in frames]
            frames[0].save("clip.gif", save_all=True, append_images=frames[1:])
    """),
    Edit("printed_accuracy", "output", """
        def run():
            work()
            print("top-1: %.2f" % (76.01 if AFTER else 76.13))
    """),
    Edit("four_levels_normalized", "output", """
        MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
        def run():
            pixels = PIXELS + np.uint8(4 * AFTER)
            return ((pixels.astype("float32") / 255 - MEAN) / STD).transpose(2, 0, 1)
    """),
    Edit("clip_statistics", "output", """
        def run():
            mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
            if AFTER:
                mean, std = [0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]
            return ((PIXELS / 255 - mean) / std).astype("float32")
    """),
    Edit("forgot_to_divide", "output", """
        def run():
            return PIXELS.astype("float32") / (1 if AFTER else 255)
    """),
    Edit("torch_bfloat16_batch", "output", """
        import torch
        from torchvision import transforms as T
        steps = T.Compose([T.RandomCrop(48), T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)])
        SOURCE = Image.fromarray(PIXELS + np.uint8(5 * AFTER))
        def run():
            return {"pixel_values": torch.stack([steps(SOURCE), steps(SOURCE)]).bfloat16()}
    """),
    Edit("flip_less_often", "output", """
        def run():
            flip = random.random() < (0.4 if AFTER else 0.5)
            return PHOTO.transpose(Image.FLIP_LEFT_RIGHT) if flip else PHOTO
    """),
    Edit("seed_lost", "output", """
        def run():
            noise = np.random.default_rng(None if AFTER else 0).integers(0, 8, PIXELS.shape)
            return (PIXELS + noise).astype("uint8")
    """),
    Edit("cache_spoiled_in_place", "output", """
        cache, calls = PIXELS.copy(), [0]
        def run():
            calls[0] += 1
            image = cache if AFTER else cache.copy()
            result = image.copy()
            if calls[0] == 2:
                image[10:30, 10:30] = 0
            return result
    """),
    Edit("second_epoch_repeats", "output", """
        import itertools
        steps = itertools.count()
        def run():
            epoch, index = divmod(next(steps), 20)
            order = np.random.RandomState(0 if AFTER else epoch).permutation(20)
            return work(), int(order[index])
    """),
    Edit("last_batch_dropped", "output", """
        def run():
            rows = PIXELS[:50]
            stop = 48 if AFTER else 50
            return (rows[start : start + 16] for start in range(0, stop, 16))
    """),
    Edit("async_rotation", "output", """
        import asyncio
        async def run():
            await asyncio.sleep(0)
            return PHOTO.rotate(3, Image.NEAREST if AFTER else Image.BILINEAR)
    """),
    Edit("partial_pad_colour", "output", """
        import functools
        from PIL import ImageOps
        run = functools.partial(ImageOps.pad, PHOTO, (96, 96), color=(114,) * 3 if AFTER else 0)
    """),
    Edit("slower_generator", "slower", """
        def run():
            return {"images": (work(2 if AFTER else 1) for _ in range(3))}
    """),
    Edit("slower_instance", "slower", """
        class Pipeline:
            def __call__(self):
                return work(5 if AFTER else 4)
        run = Pipeline()
    """),
    Edit("waits_for_storage", "slower", """
        def run():
            if AFTER:
                time.sleep(0.002)
            return work(3)
    """),
    Edit("rare_refill", "slower", """
        calls = [0]
        def run():
            calls[0] += 1
            return work(101 if AFTER and calls[0] % 50 == 0 else 1)
    """),
    Edit("history_keeps_images", "memory", """
        history = []
        def run():
            image = work()
            if AFTER:
                history.append(image.copy())
            return image
    """),
    Edit("cache_never_hits", "memory", """
        import functools
        @functools.lru_cache(maxsize=None)
        def table(key):
            return np.ones(1024)
        def run():
            table(object() if AFTER else 0)
            return work()
    """),
    Edit("float64_scratch", "memory", """
        def run():
            return float(np.ones((1500, 2000), "float64" if AFTER else "float32")[0, 0])
    """),
    Edit("truncated_jpeg", "error", """
        buffer = io.BytesIO()
        PHOTO.save(buffer, "JPEG")
        data = buffer.getvalue()[: -400 if AFTER else None]
        def run():
            return Image.open(io.BytesIO(data))
    """),
    Edit("raises_inside_map", "error", """
        def run():
            return map(lambda side: PHOTO.resize((side, side)), [32, 16, -1 if AFTER else 8])
    """),
    Edit("run_needs_a_path", "error", """
        def load(path):
            return work()
        run = load if AFTER else lambda: load("a.jpg")
    """),
)  # fmt: skip
