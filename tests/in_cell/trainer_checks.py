"""Run in a cell with Hugging Face's Trainer, beside a copy of multiscale.py."""

import os
import socket
import tempfile

import torch
from multiscale import BatchSampler, RandomSampler
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments


class Samples:
    def __len__(self):
        return 80

    def __getitem__(self, item):
        return {"pairs": torch.tensor(item)}


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.steps = []

    def forward(self, pairs):
        self.steps.append(pairs.tolist())
        return {"loss": super().forward(torch.ones(1)).sum()}


class MultiScaleTrainer(Trainer):
    def get_train_dataloader(self):
        batches = BatchSampler(RandomSampler(Samples()), 8, False, 1, [8, 12, 16], seed=0)
        return self.accelerator.prepare(DataLoader(Samples(), batch_sampler=batches))


def train(folder, checkpoint=None):
    model = Model()
    options = TrainingArguments(
        folder, num_train_epochs=3, save_steps=12, use_cpu=True, disable_tqdm=True, report_to=[]
    )
    MultiScaleTrainer(model, options).train(checkpoint)
    return model.steps


def resume_in_rank(rank, ranks, port, folder):
    if ranks > 1:
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
        place.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port, GLOO_SOCKET_IFNAME="lo")
        os.environ.update({name: str(value) for name, value in place.items()})
    whole = train(folder)
    first_batches = whole[:: len(whole) // 3]
    assert len({tuple(index for index, _ in batch) for batch in first_batches}) == 3
    assert train(f"{folder}/resumed", f"{folder}/checkpoint-12") == whole[12:]


def check_epochs_differ_and_a_checkpoint_resumes_exactly():
    for ranks in (1, 2):
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        with tempfile.TemporaryDirectory() as folder:
            arguments = (ranks, port, folder)
            torch.multiprocessing.start_processes(
                resume_in_rank, arguments, ranks, start_method="fork"
            )


check_epochs_differ_and_a_checkpoint_resumes_exactly()
print("passed")
