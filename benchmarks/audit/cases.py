"""The loaders of loaders/, and what is wrong with each. truth.py must confirm every entry."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownLoader:
    # FILE:NAME, in loaders/.
    reference: str
    # The right kinds of finding, of which `audit` must give one. A sound loader has none.
    kinds: tuple[str, ...] = ()
    # The public report that has this fault, on GitHub. The code is our own.
    report: str = ""
    workers: int = 2
    ranks: int = 1
    # What the author chose: to sample with replacement, or to drop or pad this many samples.
    drawn: bool = False
    slack: int = 0

    @property
    def name(self) -> str:
        return self.reference.split(":")[1]


REPEATED, LOST, WRONG, LENGTH = "repeated-samples", "lost-samples", "wrong-samples", "epoch-length"
DRAWS, ORDER, UNEVEN, GROWTH = "repeated-draws", "repeated-order", "uneven-ranks", "memory-growth"
ERROR = "error"

FAULTY = (
    KnownLoader("streams.py:not_split", (REPEATED,), "huggingface/finetrainers#394"),
    KnownLoader(
        "hugging_face.py:stream_not_split_by_rank",
        (REPEATED,),
        "huggingface/datasets#5360",
        ranks=2,
    ),
    KnownLoader(
        "shards.py:shards_shuffled_before_split",
        (REPEATED, LOST),
        "webdataset/webdataset#233",
        ranks=2,
    ),
    KnownLoader(
        "streams.py:plain_batches_seeded_by_rank",
        (REPEATED, LOST),
        "huggingface/datasets#5696",
        workers=0,
        ranks=2,
    ),
    KnownLoader("shards.py:split_twice", (LOST,)),
    KnownLoader(
        "shards.py:epoch_set_on_the_dataset", (LENGTH,), "webdataset/webdataset#303", drawn=True
    ),
    KnownLoader("indexed.py:file_opened_before_fork", (WRONG,), "pytorch/pytorch#11887"),
    KnownLoader(
        "albumented.py:compose_copied_to_workers",
        (DRAWS,),
        "albumentations-team/AlbumentationsX#266",
    ),
    KnownLoader(
        "indexed.py:workers_seeded_by_id", (DRAWS,), "Lightning-AI/pytorch-lightning#20412"
    ),
    KnownLoader("stateful.py:transform_with_own_generator", (DRAWS,), "Project-MONAI/MONAI#1068"),
    KnownLoader("shards.py:same_shard_order", (ORDER,), "webdataset/webdataset#502"),
    KnownLoader("indexed.py:sampler_without_epoch", (ORDER,), "pytorch/pytorch#31771", ranks=2),
    KnownLoader("shards.py:odd_number_of_shards", (UNEVEN,), "webdataset/webdataset#225", ranks=2),
    KnownLoader("indexed.py:annotations_in_lists", (GROWTH,), "pytorch/pytorch#13246"),
    KnownLoader("indexed.py:previews_pile_up", (GROWTH,)),
    KnownLoader("shards.py:truncated_image", (ERROR,), "webdataset/webdataset#206"),
)

SOUND = (
    KnownLoader("indexed.py:shuffled"),
    KnownLoader("indexed.py:validation"),
    KnownLoader("indexed.py:only_flips"),
    KnownLoader("indexed.py:with_replacement", drawn=True),
    KnownLoader("indexed.py:padded_for_ranks", ranks=2, slack=1),
    KnownLoader("indexed.py:file_opened_in_worker"),
    KnownLoader("indexed.py:annotations_in_an_array"),
    KnownLoader("streams.py:split_at_worker_start"),
    KnownLoader("streams.py:duplicates_in_the_data"),
    KnownLoader("streams.py:endless", drawn=True),
    KnownLoader("streams.py:plain_batches", workers=0, ranks=2),
    KnownLoader("shards.py:resampled", ranks=2, drawn=True),
    KnownLoader("shards.py:drops_last_batches", ranks=2, slack=36),
    KnownLoader("hugging_face.py:stream_split_by_rank", ranks=2),
    KnownLoader("hugging_face.py:weighted", drawn=True),
    KnownLoader("stateful.py:spawned_and_persistent"),
)

# Faulty and sound loaders that were written after the audit was. They are scored apart, since the
# audit was developed against those above. Its first run on them missed collate_reuses_its_buffer
# and had a false finding for buckets_padded. Both were then mended, so a new run is no blind test.
HELD_OUT = (
    KnownLoader(
        "held_out_streams.py:epoch_never_reaches_workers", (ORDER,), "huggingface/datasets#6673"
    ),
    KnownLoader(
        "held_out_streams.py:shuffle_counts_in_new_workers",
        (ORDER,),
        "webdataset/webdataset#299",
        ranks=2,
    ),
    KnownLoader(
        "held_out_streams.py:split_again_by_accelerate",
        (LOST,),
        "huggingface/accelerate#3547",
        ranks=2,
    ),
    KnownLoader(
        "held_out_indexed.py:samples_made_from_one_seed",
        (REPEATED, DRAWS),
        "TorchDSP/torchsig#361",
        drawn=True,
    ),
    KnownLoader(
        "held_out_indexed.py:sampler_seeded_by_rank",
        (REPEATED, LOST),
        "NVlabs/LongLive#71",
        ranks=2,
    ),
    KnownLoader("held_out_indexed.py:buckets_dealt_out", (UNEVEN,), "m2lines/Samudra#557", ranks=2),
    KnownLoader("held_out_indexed.py:cache_in_each_worker", (GROWTH,), "ultralytics/yolov3#642"),
    KnownLoader("held_out_indexed.py:collate_reuses_its_buffer", (WRONG,)),
    KnownLoader("held_out_streams.py:epoch_in_shared_memory", ranks=2),
    KnownLoader("held_out_streams.py:shuffle_counts_in_persistent_workers", ranks=2),
    KnownLoader("held_out_streams.py:split_by_accelerate", ranks=2, slack=8),
    KnownLoader("held_out_indexed.py:seeded_by_epoch_and_index"),
    KnownLoader("held_out_indexed.py:buckets_padded", ranks=2, slack=8),
    KnownLoader("held_out_indexed.py:repeated_augmentation", ranks=2, drawn=True),
    KnownLoader("held_out_indexed.py:cache_with_a_limit"),
    KnownLoader("held_out_indexed.py:prefetched_and_skips_damaged"),
)
