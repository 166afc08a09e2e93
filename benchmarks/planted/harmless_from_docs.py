"""Make harmless edits. A model wrote these from the docs alone, before it read any code."""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit("keys_reordered", None, """
        def run():
            image = work(2)
            return {"label": 3, "image": image} if AFTER else {"image": image, "label": 3}
    """),
    Edit("rounds_not_truncates", None, """
        def run():
            return (PIXELS * 0.9 + (0.5 if AFTER else 0.0)).astype("uint8")
    """),
    Edit("one_level_normalized", None, """
        MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
        SOURCE = PIXELS + np.uint8(AFTER)
        def run():
            return ((SOURCE.astype("float32") / 255 - MEAN) / STD).transpose(2, 0, 1), 7
    """),
    Edit("multiplies_by_inverse", None, """
        def run():
            image = PIXELS.astype("float32")
            return image * np.float32(1 / 255) if AFTER else image / np.float32(255)
    """),
    Edit("png_compressed_less", None, """
        def run():
            PHOTO.save("out.png", compress_level=1 if AFTER else 9)
    """),
    Edit("json_indented", None, """
        META = {"width": 96, "classes": [1, 2]}
        TEXT = json.dumps(META, indent=2 if AFTER else None, sort_keys=AFTER)
        def run():
            with open("meta.json", "w") as file:
                file.write(TEXT)
            return work(4)
    """),
    Edit("npz_not_compressed", None, """
        def run():
            save = np.savez if AFTER else np.savez_compressed
            save("batch.npz", image=PIXELS, labels=np.arange(4))
    """),
    Edit("copy_left_out", None, """
        def run():
            planes = PIXELS.transpose(2, 0, 1)
            return work(), planes if AFTER else np.ascontiguousarray(planes)
    """),
    Edit("seeded_augmentation", None, """
        def corner():
            return random.randint(0, 30), int(np.random.randint(0, 20))
        def run():
            x, y = corner()
            return work().crop((x, y, x + 32, y + 32) if AFTER else [x, y, 32 + x, 32 + y])
    """),
    Edit("set_of_strings", None, """
        NAMES = ["cat", "dog", "bird", "fish", "horse"]
        def run():
            return work(2), set(reversed(NAMES) if AFTER else NAMES)
    """),
    Edit("small_cache_added", None, """
        import functools, itertools
        steps = itertools.count()
        def table(key):
            return work(2).tobytes()[:4096]
        if AFTER:
            table = functools.lru_cache(maxsize=64)(table)
        def run():
            table(next(steps) % 40)
            return work()
    """),
    Edit("decorated_with_logging", None, """
        import functools, sys
        def load():
            return work(3)
        @functools.wraps(load)
        def logged():
            return load()
        if AFTER:
            print("loading with the new pipeline", file=sys.stderr)
        run = logged if AFTER else load
    """),
    Edit("temporary_file_returned", None, """
        import tempfile
        FOLDER = tempfile.mkdtemp(prefix="new" if AFTER else "old")
        def run():
            path = os.path.join(FOLDER, "thumb.png")
            PHOTO.save(path)
            return path
    """),
    Edit("list_becomes_generator", None, """
        def run():
            images = (work() for _ in range(3))
            return images if AFTER else list(images)
    """),
    Edit("twice_as_fast", None, """
        def run():
            return work(1 if AFTER else 2)
    """),
    Edit("torch_one_level", None, """
        import torch
        from torchvision.transforms import v2 as T
        steps = T.Compose([
            T.ToImage(), T.RandomHorizontalFlip(), T.ToDtype(torch.float32, scale=True),
            T.Normalize([0.41, 0.52, 0.47], [0.11, 0.13, 0.12]),
        ])
        SOURCE = Image.fromarray(PIXELS + np.uint8(AFTER))
        def run():
            return steps(SOURCE), torch.tensor([3])
    """),
)  # fmt: skip
