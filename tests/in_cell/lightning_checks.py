"""Run in a cell with Lightning, beside a copy of multiscale.py. Each rank is a real process."""

import itertools
import logging
import os
import tempfile
import warnings
from functools import partial

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from multiscale import BatchSampler, RandomSampler
from torch import distributed
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
# The first 20 of the 100 samples are held out.
TRAINING = list(range(20, 100))


class Indices:
    def __len__(self):
        return 100

    def __getitem__(self, item):
        return item[0]


class Custom:
    def __len__(self):
        return len(TRAINING)

    def __iter__(self):
        return iter(TRAINING)


def loader(sampler, workers=0):
    batches = BatchSampler(sampler, 8, False, 1, [8, 12, 16], seed=0)
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(Indices(), batch_sampler=batches, **options)


def served(batches):
    return [index for batch in batches for index in batch.tolist()]


def of_both_ranks(indices):
    everyone = [None, None]
    distributed.all_gather_object(everyone, indices)
    return everyone[0] + everyone[1]


class Model(lightning.LightningModule):
    """Records the indices of each epoch. `make_loader` runs inside Lightning's hook."""

    def __init__(self, make_loader=None):
        super().__init__()
        self.layer, self.epochs, self.make_loader = torch.nn.Linear(1, 1), {}, make_loader

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.epochs.setdefault(self.current_epoch, []).extend(batch.tolist())
        return self.layer(torch.ones(1)).sum()

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(devices=1, **options):
    options = {"max_epochs": 3, "enable_checkpointing": "callbacks" in options, **QUIET, **options}
    if devices > 1:
        options["strategy"] = "ddp"
    return lightning.Trainer(accelerator="cpu", devices=devices, **options)


def fit(make_loader, devices=1, checkpoint=None, **options):
    model = Model(make_loader)
    trainer(devices, **options).fit(model, ckpt_path=checkpoint)
    return model.epochs


def in_two_ranks(function):
    """Call the function in two processes, in which each Trainer joins the same two ranks."""

    def in_rank(fabric):
        os.environ["LOCAL_RANK"] = str(fabric.local_rank)
        torch.manual_seed(fabric.local_rank)
        function(fabric)

    options = {"accelerator": "cpu", "strategy": "ddp_fork", "devices": 2}
    return lambda: lightning.Fabric(**options).launch(in_rank)


def refusal(function, *arguments):
    try:
        function(*arguments)
    except ValueError as error:
        return str(error)
    return ""


@in_two_ranks
def check_the_ranks_divide_the_users_samples_and_no_others(fabric):
    for sampler in (SubsetRandomSampler(TRAINING), TRAINING, torch.tensor(TRAINING)):
        made_outside = loader(sampler, workers=1)
        for make in (lambda made=made_outside: made, partial(loader, sampler)):
            epochs = [of_both_ranks(epoch) for epoch in fit(make, 2).values()]
            assert [sorted(epoch) for epoch in epochs] == [TRAINING] * 3
            assert len(set(map(tuple, epochs))) == 3


@in_two_ranks
def check_weights_and_a_distributed_sampler_are_kept(fabric):
    weighted = WeightedRandomSampler([0] * 20 + [1] * 79 + [1000], 60)
    for epoch in map(of_both_ranks, fit(lambda: loader(weighted), 2).values()):
        assert (len(epoch), min(epoch) >= 20, epoch.count(99) > 40) == (60, True, True)
    own = DistributedSampler(range(80), seed=5)
    wanted = list(own)
    assert fit(lambda: loader(own), 2)[0] == wanted


@in_two_ranks
def check_a_sampler_that_cannot_be_divided_says_what_to_set(fabric):
    for sampler in (Custom(), DistributedSampler(Indices(), 1, 0)):
        assert "use_distributed_sampler=False" in refusal(fit, partial(loader, sampler), 2)
        assert "use_distributed_sampler=False" in refusal(fabric.setup_dataloaders, loader(sampler))
    assert fit(lambda: loader(Custom()), 2, use_distributed_sampler=False)[0] == TRAINING


@in_two_ranks
def check_fabric_shuffles_the_users_samples_and_resumes(fabric):
    def prepared(sampler):
        own = loader(sampler)
        return fabric.setup_dataloaders(own), own.batch_sampler

    for sampler in (SubsetRandomSampler(TRAINING), RandomSampler(Indices())):
        batches = prepared(sampler)[0]
        epochs = [served(batches) for _ in range(4)]
        assert len(set(map(tuple, epochs))) == 4
        assert sorted(of_both_ranks(epochs[0])) == sorted(sampler)

        batches, own = prepared(sampler)
        own.set_epoch(2)
        had = served(itertools.islice(batches, 3))
        state = own.state_dict()
        batches, own = prepared(sampler)
        own.load_state_dict(state)
        assert [had + served(batches), served(batches)] == epochs[2:]

        early = loader(sampler)
        early.batch_sampler.load_state_dict(state)
        assert had + served(fabric.setup_dataloaders(early)) == epochs[2]


@in_two_ranks
def check_the_ranks_predict_each_of_the_users_samples_once(fabric):
    results = trainer(2).predict(Model(), loader(TRAINING[1:]))
    assert sorted(of_both_ranks(served(results))) == TRAINING[1:]


def check_one_process_predicts_the_users_samples_in_order():
    assert served(trainer().predict(Model(), loader(Custom()))) == TRAINING
    assert served(trainer().predict(Model(), loader(RandomSampler(Indices())))) == list(range(100))


def check_loaders_that_are_made_for_each_epoch_differ():
    for workers in (0, 1):
        make = partial(loader, RandomSampler(Indices()), workers)
        epochs = fit(make, reload_dataloaders_every_n_epochs=1)
        assert len(set(map(tuple, epochs.values()))) == 3, workers


def check_a_checkpoint_goes_on_with_the_next_epoch():
    # An epoch has 13 batches.
    for workers, when in itertools.product((0, 1), ({}, {"every_n_train_steps": 13})):
        make = partial(loader, RandomSampler(Indices()), workers)
        with tempfile.TemporaryDirectory() as folder:
            saver = ModelCheckpoint(folder, **when)
            fit(make, max_epochs=2, callbacks=[saver])
            resumed = fit(make, checkpoint=saver.best_model_path, max_epochs=4)
        whole = fit(make, max_epochs=4)
        assert resumed == {2: whole[2], 3: whole[3]}, (workers, when)


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print("passed", name, flush=True)
