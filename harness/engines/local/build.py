"""Build each layer as a folder in the cache."""

from pathlib import Path

from harness.engines.build.engine import Engine, Layer
from harness.engines.local.run import Prefix


class LocalEngine(Engine):
    name = "local"

    def _key_input(self, kind: str) -> str:
        # An environment contains its own path, so a cache that was moved must be built again.
        return str(self.cache.root)

    def _prefix(self, layer: Layer | None) -> Path:
        return self.cache.root / layer.kind / layer.key if layer else Path("/")

    def _find(self, layer: Layer) -> Prefix | None:
        built = all(self.cache.has(own.kind, own.key) for own in (layer, layer.parent) if own)
        has_stand_ins = (layer.parent or layer).has_stand_ins
        return Prefix(self._prefix(layer), has_stand_ins=has_stand_ins) if built else None

    def _create(self, layer: Layer) -> None:
        def make(folder: Path) -> None:
            layer.write(folder, self._prefix(layer), self._prefix(layer.parent))

        self.cache.entry(layer.kind, layer.key, make)
