"""Run scripts, each in a fork, and print the size of the dataset that would be taken over.

A script prints a word wherever it must not get to.
"""

import os
import runpy
import sys
import tempfile

import torch
import torch._dynamo  # An optimizer imports it, which takes seconds.

from harness.probe.training.mailbox import Mailbox
from harness.probe.training.takeover import Takeover


class Reporting(Takeover):
    def _take(self, loader):
        print(len(loader.dataset), flush=True)
        os._exit(0)


def observe(script, folder):
    mailbox = Mailbox(folder)
    mailbox.write("params", {})
    takeover = Reporting(mailbox, {"choice": None, "steps": 0}, sys.prefix)
    takeover.hook_loaders(torch.utils.data.dataloader)
    takeover.hook_backward(torch.autograd)
    takeover.hook_optimizers(torch.optim)
    runpy.run_path(script, run_name="__main__")


sys.modules["__main__"].__file__ = None  # This file is not the user's source.
for script in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as folder:
        if not os.fork():
            try:
                observe(script, folder)
            finally:
                print("ended", sys.exc_info()[1], flush=True)
                os._exit(0)
        os.wait()
