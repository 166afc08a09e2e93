"""Find the label of each sampled image: in its `.cls`, or in the name of its folder."""

from pathlib import Path, PurePosixPath

from harness.data.sample import DataSample


def class_folders(sample: DataSample) -> list[str]:
    """List the folders at the top of the data, in the order that ImageFolder numbers them."""
    roots = {Path(item["shard"]) for item in sample.record["samples"]}
    entries = (entry for root in roots if root.is_dir() for entry in root.iterdir())
    names = {entry.name for entry in entries if entry.is_dir()}
    return sorted(name for name in names if not name.startswith("."))


def labels(sample: DataSample, by_folder: dict[str, int], outputs: int) -> list[int | None]:
    """Return the right output of the model for each image, or None where that is not known."""

    def label(key: str, content: bytes | None) -> int | None:
        if content is None:
            return by_folder.get(PurePosixPath(key).parts[0])
        return int(content) if content.strip().isdigit() and int(content) < outputs else None

    keys = (item["key"] for item in sample.record["samples"])
    return list(map(label, keys, sample.labels))
