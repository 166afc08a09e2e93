"""Real training in two processes: `training.py ddp`, `lightning` or `accelerate`.

The first rank prints, for each rank and epoch, the size and the indices of each batch.
"""

import json
import os
import socket
import sys
import tempfile

import torch
from multiscale import BatchSampler, RandomSampler
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

EPOCHS = 2


class Images:
    def __len__(self):
        return 101

    def __getitem__(self, item):
        index, size = item
        return torch.zeros(1, size, size), index


def loader(sampler, seed=None):
    batches = BatchSampler(sampler, 2, False, 1, [8, 12, 16], seed=seed, constant_pixels=True)
    return DataLoader(Images(), batch_sampler=batches, num_workers=1, persistent_workers=True)


def tell(epochs):
    everyone = [None, None]
    distributed.all_gather_object(everyone, epochs)
    if distributed.get_rank() == 0:
        print("ranks", json.dumps(everyone), flush=True)


def by_hand(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(1, 1, 3))
    batches, epochs = loader(DistributedSampler(Images())), [[] for _ in range(EPOCHS)]
    for epoch, seen in enumerate(epochs):
        batches.batch_sampler.set_epoch(epoch)
        for pixels, indices in batches:
            model(pixels).sum().backward()
            seen.append((pixels.shape[-1], indices.tolist()))
    tell(epochs)
    distributed.destroy_process_group()


def by_accelerate(rank, port):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    place.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port, OMP_NUM_THREADS=1)
    os.environ.update({name: str(value) for name, value in place.items()})
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    torch.manual_seed(rank)
    accelerator, epochs = Accelerator(cpu=True), [[] for _ in range(EPOCHS)]
    model, batches = accelerator.prepare(torch.nn.Conv2d(1, 1, 3), loader(RandomSampler(Images())))
    for seen in epochs:
        for pixels, indices in batches:
            accelerator.backward(model(pixels).sum())
            seen.append((pixels.shape[-1], indices.tolist()))
    tell(epochs)
    gathered = [accelerator.gather_for_metrics(indices) for _, indices in batches]
    assert sorted(torch.cat(gathered).tolist()) == list(range(101))
    try:
        next(iter(accelerator.prepare(loader(RandomSampler(Images()), seed=rank))))
    except ValueError as error:
        print("refused", error, flush=True)
    if rank == 0:
        joined = loader(RandomSampler(Images()))
        try:
            next(iter(prepare_data_loader(joined, dispatch_batches=True, put_on_device=True)))
        except ValueError as error:
            print("refused", error, flush=True)
    distributed.destroy_process_group()


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def by_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.epochs = torch.nn.Conv2d(1, 1, 3), [[] for _ in range(EPOCHS)]

        def training_step(self, batch):
            self.epochs[self.current_epoch].append((batch[0].shape[-1], batch[1].tolist()))
            return self.layer(batch[0]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def on_train_end(self):
            tell(self.epochs)

    # Made outside Lightning's hooks, where it cannot see the sampler's arguments.
    batches = loader(RandomSampler(Images()))
    lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=EPOCHS, barebones=True
    ).fit(Model(), batches)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if sys.argv[1] == "lightning":
        by_lightning()
    elif sys.argv[1] == "accelerate":
        torch.multiprocessing.start_processes(by_accelerate, (free_port(),), 2, start_method="fork")
    else:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(by_hand, (f"{folder}/s",), 2, start_method="fork")
