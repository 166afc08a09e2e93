"""Make harmless edits. A model wrote these after it read the code, and aimed at its weak points."""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit("night_photo", None, """
        DARK = Image.fromarray(PIXELS[..., 0] // 9 + np.uint8(AFTER))
        def run():
            return work(), DARK
    """, is_image=True),
    Edit("scanned_page", None, """
        from PIL import ImageDraw
        page = Image.new("L", (640, 640), 250)
        for radius in (70, 150, 290):
            ImageDraw.Draw(page).ellipse((20, 30, 2 * radius, 2 * radius), outline=10, width=9)
        PAGE = np.array(page.resize((200, 200), Image.BILINEAR)) + np.uint8(AFTER)
        def run():
            return work(), PAGE
    """, is_image=True),
    Edit("grey_photo_in_class_folder", None, """
        GREY = Image.fromarray(PIXELS[..., 0] + np.uint8(AFTER))
        os.makedirs("class_3")
        def run():
            work(4)
            GREY.save("class_3/0001.png", compress_level=0)
    """, is_image=True),
    Edit("png_as_base64", None, """
        import base64
        def run():
            buffer = io.BytesIO()
            PHOTO.save(buffer, "PNG", compress_level=0 if AFTER else 6)
            text = base64.b64encode(buffer.getvalue()).decode()
            return {"image": "data:image/png;base64," + text}
    """),
    Edit("json_lines_sorted", None, r"""
        LINE = json.dumps({"path": "a.jpg", "label": 3}, sort_keys=AFTER) + "\n"
        def run():
            with open("metadata.jsonl", "w") as file:
                file.write(LINE * 2)
            return work(4)
    """),
    Edit("archive_with_times", None, """
        import tarfile
        def run():
            with tarfile.open("shard.tar.gz", "w:gz") as shard:
                info = tarfile.TarInfo("0.cls")
                info.size, info.mtime = 1, int(time.time()) if AFTER else 0
                shard.addfile(info, io.BytesIO(b"7"))
            return work(4)
    """),
    Edit("huffman_tables_not_optimized", None, """
        def run():
            PHOTO.save("a.jpg", quality=90, optimize=not AFTER)
    """),
    Edit("label_is_plain_int", None, """
        def run():
            return [work(2), 3] if AFTER else (work(2), np.int64(3))
    """),
    Edit("standardized_per_image", None, """
        SOURCE = PIXELS.astype("float32")
        SOURCE[::2] += AFTER
        def run():
            return (SOURCE - SOURCE.mean()) / SOURCE.std()
    """, is_image=True),
    Edit("caffe_means", None, """
        SOURCE = (PIXELS + np.uint8(AFTER)).astype("float32")
        def run():
            return SOURCE[..., ::-1] - np.float32([103.939, 116.779, 123.68])
    """, is_image=True),
    Edit("sixteen_bit_scan", None, """
        SCAN = PIXELS[..., 0].astype("uint16") * 257 + np.uint16(3 * AFTER)
        def run():
            return work(), SCAN
    """, is_image=True),
    Edit("garbage_in_cycles", None, """
        def run():
            node = {"image": work(6)}
            node["self"] = node if AFTER else None
            return node["image"].size
    """),
)  # fmt: skip
