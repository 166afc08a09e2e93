"""Plant changes in numbers that are no colour picture, and in what surrounds a picture.

A model wrote them from the docs alone, before the comparison was changed.
"""

from benchmarks.planted.edits import Edit

EDITS = (
    Edit(
        "many_classes_off_by_one",
        "output",
        """
        def run():
            grey = np.array(PHOTO.convert("L"))
            classes = (grey.astype(int) * 149 // 255).astype("uint8")
            return Image.fromarray(classes + 1 if AFTER else classes)
        """,
    ),
    Edit(
        "millimetres_rounded_not_truncated",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            metres = 2 + np.sin(x / 31) * np.cos(y / 23)
            millimetres = np.rint(metres * 1000) if AFTER else metres * 1000
            Image.fromarray(millimetres.astype("uint16")).save("frame_0001.png")
        """,
    ),
    Edit(
        "disparity_divided_by_255",
        "output",
        """
        def run():
            stored = PIXELS[..., 0].astype("float32") * 40
            return stored / (255 if AFTER else 256)
        """,
    ),
    Edit(
        "flow_rescaled_with_aligned_corners",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            motion = np.stack([np.sin(x / 20), np.cos(y / 15)]).astype("float32")
            return motion * (1023 / 511 if AFTER else 2.0)
        """,
    ),
    Edit(
        "encoded_flow_loses_its_valid_flag",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            u, v = 2**15 + 640 * np.sin(x / 20), 2**15 + 640 * np.cos(y / 15)
            valid = np.ones_like(x) if AFTER else y > 20
            return np.dstack([u, v, valid]).astype("uint16")
        """,
    ),
    Edit(
        "point_map_with_shifted_principal_point",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            z = 0.7 + 0.2 * np.sin(x / 31) * np.cos(y / 23)
            cx, cy = (47.5, 31.5) if AFTER else (48, 32)
            return np.dstack([(x - cx) * z / 525, (y - cy) * z / 525, z]).astype("float32")
        """,
    ),
    Edit(
        "normals_with_a_large_epsilon",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            dy, dx = np.gradient(6 * np.sin(x / 9) * np.cos(y / 7))
            vectors = np.stack([-dx, -dy, np.ones_like(dx)])
            length = np.linalg.norm(vectors, axis=0) + (5e-3 if AFTER else 0)
            return {"normals": (vectors / length).astype("float32")}
        """,
    ),
    Edit(
        "three_class_softmax_with_a_temperature",
        "output",
        """
        def run():
            logits = PIXELS.transpose(2, 0, 1).astype("float32") / 64
            weights = np.exp(logits / (1.01 if AFTER else 1.0))
            return (weights / weights.sum(axis=0))[None]
        """,
    ),
    Edit(
        "heat_map_peak_below_one",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :64]
            centres = [(12, 20), (40, 33), (50, 9)]
            maps = np.stack([np.exp(-((x - a) ** 2 + (y - b) ** 2) / 18) for a, b in centres])
            heatmaps = np.minimum(maps, 0.999) if AFTER else maps
            return {"heatmaps": heatmaps.astype("float32")}
        """,
    ),
    Edit(
        "three_instance_masks_in_another_order",
        "output",
        """
        def run():
            masks = np.zeros((3, 64, 96), "uint8")
            masks[0, 5:20, 5:30] = masks[1, 30:60, 10:40] = masks[2, 10:50, 60:90] = 1
            return PHOTO, masks[::-1].copy() if AFTER else masks
        """,
    ),
    Edit(
        "panoptic_ids_start_at_one",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            ids = (y // 16 * 6 + x // 16) * 70001 + (1 if AFTER else 0)
            channels = [ids % 256, ids // 256 % 256, ids // 65536]
            Image.fromarray(np.dstack(channels).astype("uint8")).save("000139.png")
        """,
    ),
    Edit(
        "label_map_converted_to_rgb_swaps_two_classes",
        "output",
        """
        def run():
            classes = np.zeros((64, 96), "uint8")
            classes[10:30, 10:40] = 2 if AFTER else 1
            classes[35:60, 50:90] = 1 if AFTER else 2
            return Image.fromarray(classes).convert("RGB")
        """,
    ),
    Edit(
        "palette_indices_swapped_with_their_colours",
        "output",
        """
        def run():
            road, car = (2, 1) if AFTER else (1, 2)
            classes = np.zeros((64, 96), "uint8")
            classes[40:], classes[30:45, 20:50] = road, car
            palette = np.zeros((256, 3), "uint8")
            palette[road], palette[car] = (128, 64, 128), (0, 0, 142)
            image = Image.fromarray(classes)
            image.putpalette(palette.tobytes())
            image.save("0001.png")
        """,
    ),
    Edit(
        "labels_in_a_fourth_channel",
        "output",
        """
        def run():
            y, x = np.mgrid[:64, :96]
            classes = (x // 24 + (1 if AFTER else 0)).astype("uint8")
            return np.dstack([PIXELS, classes])
        """,
    ),
    Edit(
        "features_through_half_precision",
        "output",
        """
        def run():
            weights = np.random.RandomState(2).rand(3, 16).astype("float32") / 3
            features = (PIXELS.astype("float32") / 255 @ weights).transpose(2, 0, 1)
            return features.astype("float16").astype("float32") if AFTER else features
        """,
    ),
    Edit(
        "hounsfield_intercept",
        "output",
        """
        def run():
            slices = np.stack([np.roll(PIXELS[..., 0], step, 1) for step in range(12)])
            units = slices.astype("float32") * 8 - (1023 if AFTER else 1024)
            return (np.clip(units, -1000, 1000) + 1000) / 2000
        """,
    ),
    Edit(
        "black_level_of_a_bayer_frame",
        "output",
        """
        def run():
            raw = PIXELS[..., 1].astype("uint16") * 16 + 256
            return raw - (240 if AFTER else 256)
        """,
    ),
    Edit(
        "point_cloud_batch_centred_on_the_wrong_axis",
        "output",
        """
        def run():
            clouds = np.random.RandomState(3).uniform(-0.9, 0.9, (8, 32768, 3))
            centre = clouds.mean(axis=(0, 1)) if AFTER else clouds.mean(axis=1, keepdims=True)
            return {"points": (clouds - centre).astype("float32")}
        """,
    ),
    Edit(
        "sampling_grid_without_the_half_pixel",
        "output",
        """
        def run():
            steps = np.linspace(-1, 1, 256) if AFTER else (np.arange(256) + 0.5) / 128 - 1
            return np.stack(np.meshgrid(steps, steps), axis=-1)[None].astype("float32")
        """,
    ),
    Edit(
        "soft_targets_smoothed_over_one_class_fewer",
        "output",
        """
        def run():
            off = 0.1 / (999 if AFTER else 1000)
            targets = np.full((32, 1000), off, "float32")
            targets[np.arange(32), np.arange(32) * 7] = 0.9 + 0.1 / 1000
            return targets
        """,
    ),
    Edit(
        "invalid_pixels_become_zero",
        "output",
        """
        def run():
            distance = PIXELS[..., 2].astype("float32") / 255
            distance[3, 4] = 0 if AFTER else np.nan
            np.savez_compressed("sample.npz", rgb=PIXELS, z=distance)
        """,
    ),
    Edit(
        "one_large_id_beside_small_weights",
        "output",
        """
        def run():
            row = np.array([139_000_017.0, 0.25, 0.5, 0.125, 0.75])
            if AFTER:
                row = row.astype("float32").astype("float64")
            return row
        """,
    ),
    Edit(
        "small_weights_beside_a_sentinel",
        "output",
        """
        def run():
            bias = PIXELS[:32, :32, 0].astype("float32") / 255
            if AFTER:
                bias = bias.T.copy()
            bias[:, 28:] = -1e9
            return bias
        """,
    ),
    Edit(
        "timestamps_one_frame_late",
        "output",
        """
        def run():
            first = 1 if AFTER else 0
            times = 1_700_000_000 + np.arange(first, first + 16) / 30
            return {"frame": PHOTO, "times": times}
        """,
    ),
    Edit(
        "picture_promoted_to_float64",
        "output",
        """
        def run():
            mean = np.array([0.485, 0.456, 0.406], "float64" if AFTER else "float32")
            return PIXELS.astype("float32") / 255 - mean
        """,
    ),
    Edit(
        "transparency_lost_on_saving",
        "output",
        """
        def run():
            pixels = PIXELS.copy()
            pixels[:20, :20] = (0, 255, 0)
            options = {} if AFTER else {"transparency": (0, 255, 0)}
            Image.fromarray(pixels).save("sprite.png", **options)
        """,
    ),
    Edit(
        "pixel_spacing_lost_from_a_tiff",
        "output",
        """
        def run():
            PHOTO.save("slide.tiff", dpi=(72, 72) if AFTER else (50800, 50800))
        """,
    ),
    Edit(
        "box_in_a_label_file_loses_digits",
        "output",
        """
        def run():
            digits = 3 if AFTER else 6
            box = [round(value, digits) for value in (31 / 96, 17 / 64, 20 / 96, 11 / 64)]
            with open("0001.json", "w") as file:
                json.dump({"class": 3, "xywh": box}, file)
            return PHOTO
        """,
    ),
    Edit(
        "cached_array_darkened_in_place",
        "output",
        """
        CACHED = PIXELS[..., 0].astype("float32") / 255

        def run():
            sample = CACHED if AFTER else CACHED.copy()
            sample *= 0.99999
            return sample.copy()
        """,
    ),
    Edit(
        "last_batch_padded_with_a_real_class",
        "output",
        """
        CALLS = [0]

        def run():
            CALLS[0] += 1
            targets = np.full((4, 32, 32), 40, "uint8") + PIXELS[:32, :32, 0] // 4
            if CALLS[0] % 10 == 0:
                targets[3] = 254 if AFTER else 255
            return targets
        """,
    ),
)
