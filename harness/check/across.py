"""What only all the shards together can tell: fields that some samples lack, and repeated keys."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.check.findings import Finding
from harness.check.shard import IMAGE, Census, role
from harness.words import some


def missing_fields(shards: Sequence[Census]) -> Iterator[Finding]:
    """The image and the label are expected if any sample has them, and others if half do."""
    shapes: Counter[frozenset[str]] = Counter()
    for census in shards:
        shapes.update({census.shapes[n]: c for n, c in Counter(census.shape_of).items() if n >= 0})
    total, roles = shapes.total(), _roles_of(shapes)
    having: Counter[str] = Counter()
    for fields, count in shapes.items():
        having.update(dict.fromkeys(roles[fields], count))
    expected = {name for name, count in having.items() if 2 * count >= total}
    expected |= {IMAGE, "cls"} & having.keys()
    if total and not any(role(name).endswith(IMAGE) for name in having):
        message = f"no sample has an image; the fields are {some(sorted(having), 8)}"
        yield Finding(shards[0].shard, None, "no-images", message)
    told, usual = set(expected), frozenset(expected)
    for census in shards:
        odd = {shape for shape, own in enumerate(census.shapes) if roles.get(own) != usual}
        for key, shape in zip(census.keys(), census.shape_of, strict=True) if odd else ():
            if shape in odd:
                own = roles[census.shapes[shape]]
                for name in sorted(expected - own):
                    share = f"{having[name]:,} of {total:,} samples have"
                    message = f"it has no {_spoken(name)}, which {share}"
                    yield Finding(census.shard, key, "missing-field", message)
                for name in sorted(own - told):
                    share = f"{having[name]:,} of {total:,} samples"
                    yield Finding(census.shard, key, "rare-field", f"{share} have {_spoken(name)}")
                told |= own


def _roles_of(shapes: Counter[frozenset[str]]) -> dict[frozenset[str], frozenset[str]]:
    """Extensions count as one field, unless they tell two images apart, as a mask from a photo."""
    doubled: Counter[str] = Counter()
    for fields, count in shapes.items():
        doubled.update({name: count for name, n in Counter(map(role, fields)).items() if n > 1})
    apart = {name for name, count in doubled.items() if 2 * count >= shapes.total()}
    return {
        fields: frozenset(name if role(name) in apart else role(name) for name in fields)
        for fields in shapes
    }


def _spoken(name: str) -> str:
    return "image (jpg, png or the like)" if name == IMAGE else name


def repeated_keys(shards: Sequence[Census]) -> Iterator[Finding]:
    """Shards that each count from the same first key do so on purpose, unless they are copies."""
    if len(shards) < 2:
        return
    import numpy as np

    own = [np.frombuffer(census.hashes, np.uint64) for census in shards]
    everything = np.concatenate(own)
    everything.sort()
    repeated = np.unique(everything[1:][everything[1:] == everything[:-1]])
    if not len(repeated):
        return
    first: dict[str, Census] = {}
    # Such as `val` and `train`, once the one is known to be numbered apart from the other.
    apart: set[tuple[str, str]] = set()
    for census, hashes in zip(shards, own, strict=True):
        nearest = repeated[np.searchsorted(repeated, hashes).clip(max=len(repeated) - 1)]
        places = np.flatnonzero(nearest == hashes)
        keys = census.keys() if len(places) else []
        earlier = {keys[n]: first.setdefault(keys[n], census) for n in places}
        earlier = {key: other for key, other in earlier.items() if other is not census}
        model = earlier.get(keys[0]) if earlier else None
        if model and _restarts(census, model):
            message = f"its keys begin again as those of {model.shard} do"
            yield Finding(census.shard, keys[0], "keys-restart", message)
            if _series(census) != _series(model):
                apart.add((_series(census), _series(model)))
            continue
        for key, other in earlier.items():
            if (_series(census), _series(other)) not in apart:
                yield Finding(census.shard, key, "repeated-key", f"{other.shard} has the same key")


def _series(census: Census) -> str:
    return re.sub(r"\d+", "", census.shard)


def _restarts(census: Census, model: Census) -> bool:
    shared = min(len(census.hashes), len(model.hashes))
    alike = shared > 1 and census.hashes[:shared] == model.hashes[:shared]
    return alike and any(a != b for a, b in zip(census.marks, model.marks, strict=False))
