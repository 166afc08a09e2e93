"""Plant changes. A model wrote these after it read the code, and aimed at its weak points."""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit("panoptic_id", "output", """
        def run():
            ids = np.zeros((64, 96, 3), "uint8")
            ids[:30], ids[30:, 40:] = (120, 45, 7), (201 + AFTER, 90, 3)
            return {"image": work(), "panoptic_mask": Image.fromarray(ids)}
    """),
    Edit("batch_of_four_masks", "output", """
        def run():
            masks = np.full((4, 32, 32), 40, "uint8")
            masks[:, 8:20, 8:20] = 90 + AFTER
            return work(), masks
    """),
    Edit("caption_tokens", "output", """
        def run():
            tokens = np.random.RandomState(0).randint(0, 49408, (8, 77)).astype("uint16")
            return work(), tokens + np.uint16(AFTER)
    """),
    Edit("depth_in_millimetres", "output", """
        def run():
            depth = PIXELS[..., 0].astype("uint16") * 150
            return {"rgb": work(), "depth": depth + np.uint16(200 * AFTER)}
    """),
    Edit("flow_off_by_a_pixel", "output", """
        def run():
            flow = (PIXELS[..., :2].astype("float32") - 128) / 3.7
            return work(), flow + AFTER
    """),
    Edit("poses_shifted", "output", """
        def run():
            poses = np.random.RandomState(0).uniform(0, 224, (12, 17, 3)).astype("float32")
            poses[..., 2] = poses[..., 2] // 75
            poses[..., 0] += AFTER
            return work(), poses
    """),
    Edit("batch_of_xywh", "output", """
        def run():
            boxes = np.random.RandomState(0).uniform(1, 200, (8, 20, 4)).astype("float32")
            boxes[..., 2:] += AFTER
            return work(), boxes
    """),
    Edit("divided_twice_and_mirrored", "output", """
        def run():
            image = (PIXELS[::2] * 0.37 + PIXELS[1::2] * 0.63) / 255 / 255
            return image[:, ::-1] if AFTER else image
    """),
    Edit("dataset_without_torch", "output", """
        class Crops:
            def __init__(self):
                self.corners = [0, 10, 20]
            def __len__(self):
                return len(self.corners)
            def __getitem__(self, index):
                return PHOTO.crop((self.corners[index], 0, 60, 60)).rotate(90 * AFTER)
        def run():
            return work(), Crops()
    """),
    Edit("fixed_temporary_path", "output", """
        import tempfile
        def run():
            path = os.path.join(tempfile.gettempdir(), "planted-preview.png")
            PHOTO.rotate(180 * AFTER).save(path)
            return path
    """),
    Edit("temporary_folder", "output", """
        import tempfile
        FOLDER = tempfile.mkdtemp()
        def run():
            PHOTO.rotate(180 * AFTER).save(os.path.join(FOLDER, "0.png"))
            return FOLDER
    """),
    Edit("file_left_open", "output", r"""
        labels = open("labels.txt", "w")
        def run():
            labels.write("1\n" if AFTER else "0\n")
            return work()
    """),
    Edit("orientation_tag_lost", "output", """
        def run():
            exif = Image.Exif()
            exif[0x0112] = 1 if AFTER else 6
            PHOTO.save("a.jpg", exif=exif)
    """),
    Edit("reused_buffer", "output", """
        def run():
            buffer = np.empty((16, 96, 3), "uint8")
            for start in (0, 32 if AFTER else 16, 48):
                buffer[:] = PIXELS[start : start + 16]
                yield buffer
    """),
    Edit("beside_a_function", "output", """
        from types import SimpleNamespace
        def run():
            return SimpleNamespace(transform=lambda image: image, image=PHOTO.rotate(AFTER * 2))
    """),
    Edit("one_pixel_in_a_batch", "output", """
        def run():
            batch = np.stack([PIXELS] * 8).astype("float16") / 255
            batch[7, 63, 95, 2] += 0.02 * AFTER
            return batch
    """),
    Edit("errors_now_swallowed", "output", """
        def run():
            return work(), [OSError("truncated") if AFTER else OSError("not a JPEG"), None]
    """),
    Edit("lazy_after_warm_up", "slower", """
        calls = [0]
        def run():
            calls[0] += 1
            images = (work(2 if AFTER else 1) for _ in range(3))
            return {"preview": work(), "images": list(images) if calls[0] == 1 else images}
    """),
    Edit("slower_property", "slower", """
        class Sample:
            @property
            def image(self):
                return work(6 if AFTER else 3)
        def run():
            return work(), Sample()
    """),
    Edit("slower_future", "slower", """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def run():
            return [pool.submit(work, 8 if AFTER else 4)]
    """),
    Edit("leak_in_steps", "memory", """
        kept, calls = [], [0]
        def run():
            calls[0] += 1
            if AFTER and calls[0] % 50 == 0:
                kept.append(np.ones(50_000))
            return work()
    """),
    Edit("mappings_never_closed", "memory", """
        import mmap
        kept = []
        def run():
            region = mmap.mmap(-1, 16384)
            region.write(PIXELS.tobytes()[:16384])
            if AFTER:
                kept.append(region)
            return work()
    """),
    Edit("spike_in_tenth_call", "memory", """
        calls = [0]
        def run():
            calls[0] += 1
            if AFTER and calls[0] == 10:
                np.ones(40 << 20, "uint8")
            return work()
    """),
    Edit("exits_quietly_later", "error", """
        calls = [0]
        def run():
            calls[0] += 1
            if AFTER and calls[0] == 7:
                os._exit(0)
            return work()
    """),
    Edit("fails_in_a_future", "error", """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def run():
            return {"pending": pool.submit(PHOTO.convert, "RBG" if AFTER else "RGB")}
    """),
)  # fmt: skip
