"""Make harmless edits to code that returns numbers and colour pictures.

A model wrote them from the docs alone, before the comparison was changed.
"""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit(
        "depth_times_a_reciprocal",
        None,
        """
        def run():
            millimetres = PIXELS[..., 0].astype("float32") * 37
            return millimetres * np.float32(0.001) if AFTER else millimetres / np.float32(1000)
        """,
    ),
    Edit(
        "softmax_subtracts_its_maximum",
        None,
        """
        def run():
            logits = np.random.RandomState(4).randn(16, 100).astype("float32")
            weights = np.exp(logits - (logits.max() if AFTER else np.float32(0)))
            return weights / weights.sum(axis=1, keepdims=True)
        """,
    ),
    Edit(
        "features_summed_in_another_order",
        None,
        """
        PARTS = np.random.RandomState(5).randn(8, 16, 24, 24).astype("float32")

        def run():
            return sum(PARTS[::-1] if AFTER else PARTS)
        """,
    ),
    Edit(
        "colour_photo_rounded_not_truncated",
        None,
        """
        def run():
            darker = PIXELS * 0.9 + (0.5 if AFTER else 0)
            return Image.fromarray(darker.astype("uint8"))
        """,
    ),
    Edit(
        "normalized_colour_batch_one_level_off",
        None,
        """
        MEAN = np.array([0.485, 0.456, 0.406], "float32")
        STD = np.array([0.229, 0.224, 0.225], "float32")

        def run():
            pixels = np.floor(PIXELS * 0.9 + (0.5 if AFTER else 0)).astype("float32")
            picture = ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)
            return np.stack([picture, picture[:, :, ::-1]]), np.array([3, 7])
        """,
    ),
    Edit(
        "photo_one_level_off_beside_the_same_mask",
        None,
        """
        def run():
            picture = (PIXELS * 0.8 + (0.5 if AFTER else 0)).astype("uint8")
            return {"image": picture, "mask": (PIXELS[..., 0] > 128).astype("uint8")}
        """,
    ),
    Edit(
        "depth_file_compressed_differently",
        None,
        """
        def run():
            depth = Image.fromarray(PIXELS[:16, :16, 0].astype("uint16") * 37)
            depth.save("depth.png", compress_level=5 if AFTER else 6)
        """,
    ),
    Edit(
        "labels_remapped_by_take",
        None,
        """
        TABLE = np.random.RandomState(6).permutation(256).astype("uint8")

        def run():
            return TABLE.take(PIXELS[..., 0]) if AFTER else TABLE[PIXELS[..., 0]]
        """,
    ),
    Edit(
        "same_holes_in_a_flow_field",
        None,
        """
        def run():
            flow = PIXELS[..., :2].astype("float32") - 128
            flow = flow * np.float32(1 / 3) if AFTER else flow / np.float32(3)
            flow[:4, :4], flow[60:, 90:] = np.nan, np.inf
            return flow
        """,
    ),
    Edit(
        "points_scaled_before_they_are_rotated",
        None,
        """
        POINTS = np.random.RandomState(7).uniform(-40, 40, (2048, 3))
        ROTATION = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])

        def run():
            return (POINTS * 1.1) @ ROTATION if AFTER else (POINTS @ ROTATION) * 1.1
        """,
    ),
)
