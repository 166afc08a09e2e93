"""Read on past samples that are known to raise, so that an old error hides no leak."""

from __future__ import annotations

import contextlib
import functools
from typing import Any


@functools.lru_cache(maxsize=None)  # A forked worker has it already.
def replace_failing_batches() -> None:
    """Make each DataLoader with indices read other samples in the place of a batch that raises."""
    from torch.utils.data._utils import fetch

    fetcher_class: Any = fetch._MapDatasetFetcher
    original = fetcher_class.fetch

    def fetch_or_replace(fetcher: Any, indices: Any) -> Any:
        try:
            batch = original(fetcher, indices)
        except Exception:
            stand_ins = [fetcher._last_indices] if hasattr(fetcher, "_last_indices") else []
            if fetcher.auto_collation:
                stand_ins += [[index] * len(indices) for index in indices]
            for others in stand_ins:
                with contextlib.suppress(Exception):
                    return original(fetcher, others)
            raise
        fetcher._last_indices = indices
        return batch

    fetcher_class.fetch = fetch_or_replace
