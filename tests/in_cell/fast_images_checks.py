"""Hold fast_images to PIL. Run in a cell, beside its exported files and a folder `unusual`.

usage: fast_images_checks.py [EXAMPLES]. Each example is seeded with its number.
"""

import contextlib
import copy
import io
import multiprocessing
import os
import pickle
import random
import re
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import fast_images
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, JpegImagePlugin
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import functional as F

EXAMPLES = int(sys.argv[1]) if sys.argv[1:] else 150
HERE = Path(__file__).resolve().parent
pil_open = Image.open
STOCK = F.to_tensor, F.F_pil.adjust_hue, T.Compose.__call__
TURBOJPEG = fast_images._find_turbojpeg()
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def draws(count=EXAMPLES):
    for seed in range(count):
        draws.seed = seed
        yield random.Random(seed)


def picture(draw, size=None):
    """Make noise of any grain, so that one wrong neighbour shows."""
    width, height = size or (draw.randint(128, 260), draw.randint(128, 260))
    grain = draw.choice([1, 2, 9])
    shape = (height // grain + 1, width // grain + 1, 3)
    noise = np.random.RandomState(draw.randrange(2**32)).randint(256, size=shape, dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.NEAREST)


def jpeg(draw, size=None, **options):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = draw.randint(1, 8)
    chosen = {"quality": draw.choice([30, 75, 95]), "subsampling": draw.randrange(3)}
    chosen.update(progressive=draw.random() < 0.1, optimize=draw.random() < 0.3)
    chosen.update(restart_marker_blocks=draw.choice([0, 0, 5]), exif=exif.tobytes())
    with mock.patch.object(ImageFile, "MAXBLOCK", 1 << 22):  # Noise is large.
        picture(draw, size).save(file, "JPEG", **{**chosen, **options})
    return file.getvalue()


def box_in(draw, size):
    """Favour the edges, the borders of blocks, and boxes of a few pixels."""

    def span(side):
        near = [0, 1, 2, 15, 16, 17, 18, side - 2, side - 1, side // 16 * 16]
        start = min(max(draw.choice([draw.randrange(side), draw.choice(near)]), 0), side - 1)
        end = draw.choice([start + 1, start + 3, draw.randint(start + 1, side), side])
        return start, min(end, side)

    (left, right), (top, bottom) = map(span, size)
    return left, top, right, bottom


@contextlib.contextmanager
def any_way_to_decode(draw, exact=True):
    fast_images._JpegSource.last_had_one_crop = draw.random() < 0.8
    library = draw.choice([TURBOJPEG, TURBOJPEG, None])
    with mock.patch.multiple(fast_images, _exact=exact, _find_turbojpeg=lambda: library):
        yield


def seen(value):
    """Describe a result by all that a user can see of it."""
    if isinstance(value, Image.Image):
        is_file = isinstance(value, JpegImagePlugin.JpegImageFile)
        pixels = value.tobytes() if all(value.size) else b""  # Pillow 9 raises for no pixels.
        return value.mode, value.size, value.format, is_file, pixels, dict(value.info)
    if isinstance(value, np.ndarray):
        if value.dtype == object:  # Old NumPy makes this of an image that raises.
            return object
        return value.shape, value.dtype, value.strides, value.flags.writeable, value.tobytes()
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype, value.stride(), value.numpy().tobytes()
    return list(map(seen, value)) if isinstance(value, (list, tuple)) else value


def story(opener, data, steps):
    """Open the file and take the steps. Return each result or error, in the order that it came."""
    told, results = [], []
    image = io.BytesIO(data)
    for step in (opener, *steps):
        try:
            result = step(image)
        except Exception as error:
            told.append((type(error), re.sub(r"'\w+' object|<.*", "", str(error))))
            if step is opener:
                return told
            continue
        told.append("ok")
        if isinstance(result, Image.Image):
            results.append(image)
            image = result
        else:
            told.append(seen(result))
    # Pixels are read only now, since reading them makes fast_images decode.
    for each in [image, *results[1:]]:
        try:
            told.append(seen(each))
        except Exception as error:
            told.append(type(error))
    return told


def assert_same_story(draw, data, steps):
    expected = story(pil_open, data, steps)
    with any_way_to_decode(draw):
        found = story(fast_images.open, data, steps)
    differences = [(str(a)[:200], str(b)[:200]) for a, b in zip(found, expected) if a != b]
    assert found == expected, differences


def error_of(step, image):
    return story(lambda _: image, b"", [step])[1][0]


def to_rgb(image):
    return image.convert("RGB")


def cropping(draw):
    seed = draw.random()
    return lambda image: image.crop(box_in(random.Random(seed), image.size))


def saved(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality="keep" if image.format == "JPEG" else 80)
    return file.getvalue()


def written_through_load(image):
    access = image.load()
    access[0, 0] = access[image.width - 1, 0]
    return access[0, 0]


def left_by_with(image):
    with image:
        pass


def pasted_on_another(image):
    other = Image.new(image.mode, (40, 40))
    other.paste(image, (3, 3))
    return other


class Subclass(Image.Image):
    pass


def cast(image):
    image.__class__ = Subclass
    return image


STEPS = [
    *(to_rgb, saved, written_through_load, left_by_with, pasted_on_another),
    *(np.array, np.asarray, copy.copy, copy.deepcopy, ImageOps.exif_transpose, ImageOps.mirror),
    lambda image: image.load() is None,
    lambda image: image.close(),
    lambda image: image.verify(),
    lambda image: image.copy(),
    lambda image: image.crop(),
    lambda image: image.crop((-5, -5, 50, 500)),
    lambda image: image.crop([1.4, 2.5, 30.6, 31]),
    lambda image: image.crop((9, 9, 3, 3)),
    lambda image: image.crop((9, 9, 9, 20)),
    lambda image: image.crop(np.array([0, 0, 5, 5])),
    lambda image: image.convert("L"),
    lambda image: image.convert("RGBA"),
    lambda image: image.convert("no such mode"),
    lambda image: image.draft("RGB", (40, 40)),
    lambda image: image.draft("L", image.size),
    lambda image: image.resize((50, 70), Image.BILINEAR),
    lambda image: image.resize((50, 70), 77),
    lambda image: image.thumbnail((60, 60)),
    lambda image: image.transpose(Image.ROTATE_90),
    lambda image: image.rotate(10),
    lambda image: image.filter(ImageFilter.SMOOTH),
    lambda image: image.paste("red", (2, 2, 20, 20)),
    lambda image: image.putpixel((0, 0), 7),
    lambda image: image.putalpha(9),
    lambda image: image.info.update(mine=1),
    lambda image: image.split(),
    lambda image: image.tobytes("raw", "BGR"),
    lambda image: image.no_such_attribute,
    lambda image: (image.__class__, repr(image).partition(" at ")[0]),
    lambda image: {Image.Image: 1, JpegImagePlugin.JpegImageFile: 2}.get(type(image)),
    lambda image: isinstance(image, ImageFile.ImageFile),
    lambda image: cast(image.copy()),
    lambda image: (image.histogram(), image.getbbox(), image.getextrema(), image.getpixel((0, 0))),
    lambda image: (dict(image.getexif()), bool(image.readonly)),
    lambda image: (image.fp is None, len(image.tile), image.layers, image.quantization),
    lambda image: (image == image.copy(), Image.Image.crop(image) == image, image != image),
    lambda image: pickle.loads(pickle.dumps(image)),
    lambda image: ImageDraw.Draw(image).line((0, 0, 50, 50), "blue"),
    lambda image: ImageEnhance.Color(image).enhance(1.5),
    lambda image: ImageOps.exif_transpose(image, in_place=True),
]


def check_any_steps_give_pils_results_and_errors():
    for draw in draws(3 * EXAMPLES):
        usual = [to_rgb, cropping(draw), ImageOps.mirror]
        steps = [draw.choice(draw.choice([STEPS, STEPS, usual])) for _ in range(draw.randint(1, 5))]
        assert_same_story(draw, jpeg(draw, (140, 130)), steps)


def check_crops_have_pils_pixels():
    for draw in draws():
        data = jpeg(draw)
        whole = pil_open(io.BytesIO(data))
        for _ in range(4):
            boxes = [box_in(draw, whole.size) for _ in range(draw.choice([1, 1, 3]))]
            with any_way_to_decode(draw):
                image = fast_images.open(io.BytesIO(data)).convert("RGB")
                assert [image.crop(box) for box in boxes] == [whole.crop(box) for box in boxes]


def damaged(draw, data):
    scan = data.index(b"\xff\xda")
    at = draw.choice([draw.randrange(scan + 14), draw.randrange(scan, len(data)), len(data) - 2])
    noise = bytes(draw.randrange(256) for _ in range(draw.choice([1, 1, 30])))
    marker = bytes([0xFF, draw.choice([draw.randrange(256), 0xD3, 0xD9, 0xFF])])
    new = draw.choice([noise, marker, bytes(len(noise))])
    end = draw.choice([at, at + len(new), at + len(new), at + 500, len(data)])
    return data[:at] + new + data[end:]


def check_damaged_files_fail_when_and_as_they_do_in_pil():
    refused = 0
    for draw in draws(5 * EXAMPLES):
        data = damaged(draw, jpeg(draw, (140, 130)))
        ImageFile.LOAD_TRUNCATED_IMAGES = draw.random() < 0.3
        with mock.patch.object(Image, "MAX_IMAGE_PIXELS", 500_000):  # A size can be damaged too.
            assert_same_story(draw, data, [to_rgb, cropping(draw)])
            refused += story(pil_open, data, [to_rgb])[:2] != ["ok", "ok"]
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    assert EXAMPLES / 2 < refused < 4 * EXAMPLES


def check_unusual_files_are_read_as_pil_reads_them():
    paths = sorted((HERE / "unusual").iterdir())
    assert len(paths) > 17
    for draw in draws(6):
        for path in paths:
            assert_same_story(draw, path.read_bytes(), [to_rgb, cropping(draw), np.array])


def check_read_crop_gives_pils_pixels_or_error():
    def with_pil(path, choose_box):
        image = pil_open(path).convert("RGB")
        return np.asarray(image.crop(choose_box(*image.size)))

    def outcome(read, seed):
        draw = random.Random(seed)
        outside = draw.random() < 0.1
        try:
            pixels = read("file", lambda *size: (-1, 0, 9, 9) if outside else box_in(draw, size))
        except Exception as error:
            return type(error)
        return pixels[..., :3].tolist()

    unusual = [path.read_bytes() for path in sorted((HERE / "unusual").iterdir())]
    for draw in draws():
        data, seed = jpeg(draw, (draw.randint(1, 70), draw.randint(1, 70))), draw.random()
        Path("file").write_bytes(draw.choice([data, damaged(draw, data), draw.choice(unusual)]))
        with any_way_to_decode(draw), mock.patch.object(Image, "MAX_IMAGE_PIXELS", 500_000):
            assert outcome(fast_images.read_crop, seed) == outcome(with_pil, seed)


def check_only_the_box_is_decoded_and_ten_crops_share_one_decode():
    data = jpeg(random.Random(0), (640, 480), progressive=False)

    def rows_decoded(crops):
        with mock.patch.object(fast_images, "_empty", wraps=fast_images._empty) as empty:
            image = fast_images.open(io.BytesIO(data))
            image.load()  # As Hugging Face's datasets do.
            image = image.copy().convert("RGB")
            for number in range(crops):
                image.crop((100, 100 + number, 200, 200))
        return [size[1] for (size,), _ in empty.call_args_list if size != (1, 1)]

    rows_decoded(1)
    assert rows_decoded(1) == [100 if TURBOJPEG else 202]
    assert rows_decoded(10)[1:] == [480]
    assert rows_decoded(10) == [480]
    # Images that are loaded ahead of time are decoded then, and not again in each worker.
    rows_decoded(0)
    assert rows_decoded(0) == [480]


def check_a_small_result_does_not_keep_the_whole_image():
    data, kept = jpeg(random.Random(0), (640, 480)), []
    for measured in (False, True):
        if measured:
            tracemalloc.start()
        images = [fast_images.open(io.BytesIO(data)).convert("RGB") for _ in range(3)]
        images[0].thumbnail((32, 32))
        kept += [images[0], images[1].crop((0, 0, 32, 32)), images[2].resize((32, 32))]
        del images
    assert tracemalloc.get_traced_memory()[0] < 100_000
    tracemalloc.stop()


def check_a_resize_is_within_two_levels():
    worst = 0
    for draw in draws():
        old, new = ([round(8 * 100 ** draw.random()) for _ in range(2)] for _ in range(2))
        data = jpeg(draw, (max(old[0], 128), max(old[1], 128)))
        resample = draw.choice([Image.BILINEAR, Image.BICUBIC])
        arguments = draw.choice([(resample,), (resample,), (), (Image.LANCZOS,)])
        with any_way_to_decode(draw, exact=False):
            ours, pils = (
                opener(io.BytesIO(data)).crop((0, 0, *old)).resize(tuple(new), *arguments)
                for opener in (fast_images.open, pil_open)
            )
        assert (ours.size, ours.mode, ours.info) == (pils.size, pils.mode, pils.info)
        levels = np.abs(np.array(ours).astype(int) - np.array(pils)).max()
        assert levels <= 2, (old, new, arguments, levels)
        worst = max(worst, levels)
    assert (worst > 0) == fast_images._torch_is_fastest()


def check_files_are_opened_and_closed_as_in_pil():
    Path("one.jpg").write_bytes(jpeg(random.Random(0), progressive=False))
    expected = pil_open("one.jpg").convert("RGB")
    for draw in draws(6):
        with any_way_to_decode(draw):
            image = fast_images.open(Path("one.jpg"))
            own_file = image.fp
            image.load()
            assert own_file.closed
            assert image.convert("RGB") == expected
        with any_way_to_decode(draw):
            with open("one.jpg", "rb") as file:
                image, too_late = fast_images.open(file).convert("RGB"), fast_images.open(file)
                assert not file.closed
            assert image == expected
            assert error_of(to_rgb, too_late) is ValueError


def check_a_file_object_needs_only_what_pil_asks_of_it():
    class Sized(io.BytesIO):
        def read(self, size):
            return super().read(size)

    data = jpeg(random.Random(0))
    assert to_rgb(fast_images.open(Sized(data))) == to_rgb(pil_open(Sized(data)))


def check_decompression_bombs_are_refused():
    data = jpeg(random.Random(0), (200, 200))
    for limit in (100, 30_000):
        with mock.patch.object(Image, "MAX_IMAGE_PIXELS", limit), warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            told = story(fast_images.open, data, [])
            assert told == story(pil_open, data, [])
            assert "DecompressionBomb" in str(told[0])


def check_a_pickle_needs_only_pil():
    image = fast_images.open(io.BytesIO(jpeg(random.Random(0))))
    for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
        pickled = pickle.dumps([image, image.crop((0, 0, 9, 9))], protocol)
        assert b"fast_images" not in pickled
        file, crop = pickle.loads(pickled)
        assert type(file) is JpegImagePlugin.JpegImageFile
        assert type(crop) is Image.Image


def check_threads_may_share_an_image():
    with ThreadPoolExecutor(4) as pool:
        for draw in draws(20):
            data = jpeg(draw)
            whole = pil_open(io.BytesIO(data)).convert("RGB")
            boxes = [box_in(draw, whole.size) for _ in range(8)]
            with any_way_to_decode(draw):
                image = fast_images.open(io.BytesIO(data)).convert("RGB")
                assert list(pool.map(image.crop, boxes)) == list(map(whole.crop, boxes))


def resize_and_convert():
    image = fast_images.open(io.BytesIO(jpeg(random.Random(0), (600, 600))))
    image.crop((1, 1, 590, 590)).resize((700, 400), Image.BILINEAR).tobytes()
    for size in ((700, 400), (600, 400), (400, 600)):
        image.resize(size, Image.BICUBIC).tobytes()


def check_a_fork_does_not_hang_in_torchs_thread_pool():
    torch.set_num_threads(2)
    torch.ones(1 << 22).exp().sum()
    child = multiprocessing.get_context("fork").Process(target=resize_and_convert, daemon=True)
    child.start()
    child.join(120)
    torch.set_num_threads(1)
    assert child.exitcode == 0


def check_it_works_without_torch_and_without_libturbojpeg():
    code = """if True:
        import sys
        sys.modules["torch"] = None
        import fast_images
        from PIL import Image
        expected = Image.open("one.jpg").resize((50, 50))
        fast_images.install()
        assert fast_images.turbojpeg_path() is None
        assert Image.open("one.jpg").resize((50, 50)) == expected
    """
    variables = {**os.environ, "FAST_IMAGES_TURBOJPEG": "none"}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)


# The checks from here on install it.


def stock():
    patches = contextlib.ExitStack()
    patches.enter_context(mock.patch.object(Image, "open", pil_open))
    places = (F, "to_tensor"), (F.F_pil, "adjust_hue"), (T.Compose, "__call__")
    for place, original in zip(places, STOCK):
        patches.enter_context(mock.patch.object(*place, original))
    return patches


def check_install_can_be_repeated():
    for _ in range(2):
        fast_images.install()
        assert isinstance(Image.open("one.jpg"), fast_images.FastImage)
    assert F.to_tensor.__wrapped__ is STOCK[0]
    assert F.F_pil.adjust_hue.__wrapped__ is STOCK[1]
    assert T.Compose.__call__.__wrapped__ is STOCK[2]


def check_replaced_functions_still_reach_a_spawned_worker():
    functions = [pil_open, STOCK[0], Image.open, F.to_tensor]
    assert pickle.loads(pickle.dumps(functions)) == functions
    code = "import pickle, sys; a, b = pickle.load(sys.stdin.buffer); print(b(a('one.jpg')).ndim)"
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command, pickled = [sys.executable, "-c", code], pickle.dumps(functions[:2])
    assert subprocess.check_output(command, input=pickled, env=variables).strip() == b"3"


def pipelines():
    finish = [T.ToTensor(), T.Normalize(MEAN, STD)]
    crop = [T.RandomResizedCrop(96), T.RandomHorizontalFlip()]
    yield T.Compose([*crop, T.ColorJitter(0.4, 0.4, 0.2, 0.3), T.RandomGrayscale(), *finish])
    yield T.Compose([T.Resize(110), T.CenterCrop(96), *finish, T.RandomErasing()])
    yield T.Compose([*crop, T.ToTensor(), T.Normalize(torch.tensor(MEAN), torch.tensor(STD))])
    yield T.Compose([*crop, T.ToTensor(), T.Normalize([0.5], [0.5])])
    yield T.Compose([*crop, T.Grayscale(), T.ToTensor()])
    with contextlib.suppress(ImportError, AttributeError):
        from torchvision.transforms import v2

        yield v2.Compose([v2.RandomResizedCrop(96), v2.RandAugment(), v2.ToImage()])
        # v2 finds the fill colour by the image's type.
        pad = v2.Pad(4, fill={Image.Image: (9, 99, 199), "others": 0})
        yield v2.Compose([v2.RandomCrop(96), pad, v2.PILToTensor()])


def check_exact_batches_and_draws_are_the_same():
    folder = Path("data/class")
    folder.mkdir(parents=True, exist_ok=True)
    for number, draw in enumerate(draws(12)):
        (folder / f"{number}.jpg").write_bytes(jpeg(draw))
    picture(draw).save(folder / "png.png")

    def epoch(pipeline, workers):
        torch.manual_seed(0)
        dataset = datasets.ImageFolder("data", pipeline)
        batches = list(torch.utils.data.DataLoader(dataset, 4, True, num_workers=workers))
        return seen(batches), torch.rand(1).item()

    fast_images.install(exact=True)
    for number, pipeline in enumerate(pipelines()):
        workers = 0 if number else 2
        with stock():
            expected = epoch(pipeline, workers)
        assert epoch(pipeline, workers) == expected, pipeline


def check_normalize_keeps_its_input_its_errors_and_its_hooks():
    image, held = Image.open("one.jpg"), []

    def hold(tensor):
        held.append(tensor)
        return tensor

    T.Compose([T.ToTensor(), hold, T.Normalize(MEAN, STD)])(image)
    assert seen(held[0]) == seen(STOCK[0](image))
    for std in ([1, 0, 1], [1, 1], [1, 1e-60, 1]):
        pipeline = T.Compose([T.ToTensor(), T.Normalize(MEAN, std)])
        assert error_of(pipeline, image) in (ValueError, RuntimeError)
    hooked = T.Normalize(MEAN, STD)
    hooked.register_forward_hook(lambda *_: "hooked")
    assert T.Compose([T.ToTensor(), hooked])(image) == "hooked"


def check_transforms_can_still_be_scripted():
    if hasattr(torch.jit, "script"):
        tensor = torch.rand(3, 8, 8)
        assert seen(torch.jit.script(F.adjust_hue)(tensor, 0.1)) == seen(F.adjust_hue(tensor, 0.1))


def check_the_hue_of_any_colour_is_torchvisions():
    # A long run has every colour. A short one has a sample.
    step = 1 if EXAMPLES >= 1000 else 61
    words = np.arange(0, 1 << 24, step, dtype="<u4")
    colours = words[: len(words) // 512 * 512].view(np.uint8).reshape(-1, 512, 4)
    image = Image.fromarray(colours[..., :3].copy())
    for turn in (-0.5, -0.123, 0.0, 0.004, 0.31):
        turned = F.adjust_hue(image, turn)
        assert isinstance(turned, fast_images.FastImage)
        assert seen(turned) == seen(STOCK[1](image, turn))


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    os.chdir(tempfile.mkdtemp())
    print("libturbojpeg:", fast_images.turbojpeg_path())
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            try:
                check()
            except BaseException:
                print(name, "failed at the seed", getattr(draws, "seed", None))
                raise
            print(name, "passed", flush=True)
