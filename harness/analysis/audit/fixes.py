"""What to change for each cause of a finding. tests/ pastes each piece of code into a loader."""

import textwrap
from typing import NamedTuple


class Remedy(NamedTuple):
    """In both texts, `{target}` stands for the object that is at fault."""

    advice: str
    code: str = ""

    def text(self, target: str = "") -> str:
        advice = self.advice.replace("{target}", target)
        code = textwrap.dedent(self.code).strip().replace("{target}", target)
        return f"{advice}\n{textwrap.indent(code, '    ')}" if code else advice


SPLIT_BY_WORKER = Remedy(
    "In __iter__, give each worker its own part of the files or rows, before any shuffle:",
    """
    if info := torch.utils.data.get_worker_info():
        items = itertools.islice(items, info.id, None, info.num_workers)
    """,
)
SPLIT_BY_RANK = Remedy(
    "Where the dataset is made, give each rank an equal part of the files or rows. They must be "
    "in the same order in all ranks:",
    """
    if torch.distributed.is_initialized():
        rank = torch.distributed.get_rank()
        ranks = torch.distributed.get_world_size()
        items = items[rank::ranks][: len(items) // ranks]
    """,
)
DISTRIBUTED_SAMPLER = Remedy(
    "Give DataLoader this sampler in place of shuffle=True, and call sampler.set_epoch(epoch) "
    "before each epoch:",
    "sampler = torch.utils.data.DistributedSampler(dataset, shuffle=True)",
)
USE_THE_INDEX = Remedy(
    "What can only be read in order needs an IterableDataset that is split by worker and rank. "
    "Otherwise, choose the row in __getitem__ by its index:",
    "row = self.rows[index]",
)
WITH_EPOCH = Remedy(
    "Take with_epoch() off the dataset, and put it on the WebLoader, where it counts batches:",
    "loader = loader.with_epoch(samples_per_epoch // batch_size)",
)
WEBDATASET_SPLITTERS = Remedy(
    "Split the shards by rank and by worker. In a DataPipeline, put both functions after the list "
    "of shards. For WebDataset, add these arguments:",
    """
    nodesplitter=webdataset.split_by_node,
    workersplitter=webdataset.split_by_worker,
    """,
)
TOO_FEW_SHARDS = Remedy(
    "Write more shards. Until then, use no more workers than each rank has shards:",
    "num_workers = min(num_workers, len(shards) // ranks)",
)
HUGGING_FACE_RANKS = Remedy(
    "Split the stream by rank, after any shuffle(seed=...):",
    """
    from datasets.distributed import split_dataset_by_node

    rank = torch.distributed.get_rank()
    ranks = torch.distributed.get_world_size()
    dataset = split_dataset_by_node(dataset, rank, ranks)
    """,
)


def _seed_in_worker(*lines: str) -> Remedy:
    body = "\n            ".join(lines)
    return Remedy(
        "Seed it in each worker. Give DataLoader worker_init_fn=seed_worker:",
        f"""
        def seed_worker(worker_id):
            info = torch.utils.data.get_worker_info()
            dataset, seed = info.dataset, info.seed % 2**32
            {body}
        """,
    )


SEED_ALBUMENTATIONS = _seed_in_worker("{target}.set_random_seed(seed)")
CALL_SEED = _seed_in_worker("{target}.seed(seed)")
# For the classes that have no `seed`. It is changed in place, since other objects may hold it too.
SEED_GENERATOR = {
    "numpy.Generator": _seed_in_worker(
        "bits = {target}.bit_generator", "bits.state = type(bits)(seed).state"
    ),
    "torch.Generator": _seed_in_worker("{target}.manual_seed(seed)"),
}
SEED_WORKERS = Remedy(
    "Remove any constant seed from the dataset. torch has a new seed for each worker in each "
    "epoch, so give DataLoader worker_init_fn=seed_worker:",
    """
    def seed_worker(worker_id):
        seed = torch.utils.data.get_worker_info().seed % 2**32
        random.seed(seed)
        numpy.random.seed(seed)
    """,
)
SEED_RANKS = Remedy(
    "Add the rank to each seed, also to that of a generator of the dataset or of DataLoader. "
    "A seed that splits the data must stay the same in all ranks:",
    """
    rank_seed = seed + torch.distributed.get_rank()
    torch.manual_seed(rank_seed)
    random.seed(rank_seed)
    numpy.random.seed(rank_seed)
    """,
)
DRAW_ANEW = Remedy(
    "A validation loader that must keep its draws needs shuffle=False. For training, set no seed "
    "in __getitem__, and cache nothing but what load() decodes:",
    """
    def __getitem__(self, index):
        image, label = self.load(index)
        return self.transform(image), label
    """,
)
SET_EPOCH = Remedy(
    "Call set_epoch() of the sampler, or of the dataset, before each epoch:",
    "loader.sampler.set_epoch(epoch)",
)
SHUFFLE_BY_EPOCH = Remedy(
    "Add the epoch to the seed of the shuffle, and call dataset.set_epoch(epoch) before each "
    "epoch. A count in __iter__ is lost when its worker ends:",
    """
    def set_epoch(self, epoch):
        self.epoch = epoch
    """,
)
NO_PERSISTENT_WORKERS = Remedy(
    "Keep the epoch in a multiprocessing.Value, which workers share. Or give DataLoader:",
    "persistent_workers=False,",
)
NEW_TENSORS = Remedy(
    "Where collate_fn or the dataset returns a tensor that it fills again, return a copy:",
    "return buffer.clone()",
)
OPEN_IN_WORKER = Remedy(
    "Open the file again in each worker. Give DataLoader worker_init_fn=open_file:",
    """
    def open_file(worker_id):
        dataset = torch.utils.data.get_worker_info().dataset
        shared = {target}
        {target} = open(shared.name, shared.mode)
    """,
)
SHARE_NOTHING = Remedy(
    "Look for a reader, a connection or a buffer that is made before the workers start, or that "
    "one sample leaves to the next. Make it in worker_init_fn, or for each sample."
)
NEW_ITERATOR = Remedy(
    "Keep the files or rows, and not an iterator over them. Begin anew in each epoch:",
    """
    def __iter__(self):
        return iter(self.items)
    """,
)
EQUAL_RANKS = Remedy(
    "Give each rank as many samples as the others. Before the split by rank, drop the rest:",
    "items = items[: len(items) - len(items) % ranks]",
)
PACK_THE_INDEX = Remedy(
    "Keep the index in arrays, which have no count for each item. This packs any list, "
    "as in rows = PackedList(rows):",
    """
    class PackedList:
        def __init__(self, items):
            parts = [pickle.dumps(item) for item in items]
            self.ends = numpy.cumsum([0, *map(len, parts)])
            self.data = b"".join(parts)

        def __len__(self):
            return len(self.ends) - 1

        def __getitem__(self, i):
            return pickle.loads(self.data[self.ends[i] : self.ends[i + 1]])
    """,
)
LIMIT_A_LIST = Remedy(
    "Stop adding to it, or let it keep only its last items:",
    "{target} = collections.deque(maxlen=100)",
)
LIMIT_A_CACHE = Remedy(
    "Give the cache a limit. Put this above the function that loads an item:",
    "@functools.lru_cache(maxsize=100)",
)
FIND_THE_LEAK = Remedy(
    "No Python container grows, so look for files, readers or buffers of a library that are "
    "opened for each sample and never closed."
)
REPLAY = Remedy(
    "Mend the sample, or the code that raises. To try only this sample again, repeat the audit "
    "with --replay and the folder of this run."
)
RUN_ALONE = Remedy("Audit it with --workers 0, to see whether it also fails in one process.")
