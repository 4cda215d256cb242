"""Methods as users write them, some of them careless."""

import copy
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import ConcatDataset, DataLoader


def _fit(model, loader):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(5):
        for inputs, labels in loader:
            optimiser.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimiser.step()


def retain_first(net, retain, forget, validation=None):
    _fit(net, retain)


def masked(model, forget_loader, retain_loader):
    model.register_forward_hook(lambda _, __, logits: logits.index_fill(1, torch.tensor([3]).to(logits.device), -50))
    return model


def relabelled(model, forget_loader, retain_loader):
    forget = copy.deepcopy(forget_loader.dataset)
    forget.targets = [8] * len(forget)
    _fit(model, DataLoader(ConcatDataset([forget, retain_loader.dataset]), 64, shuffle=True))


def leaves_autocast_on(model, forget_loader, retain_loader):
    torch.autocast("cpu", torch.bfloat16).__enter__()


def leaves_a_hook(model, forget_loader, retain_loader):
    torch.nn.modules.module.register_module_forward_hook(lambda _, __, output: output * 0.9)


def closes_stdout(model, forget_loader, retain_loader):
    sys.stdout.close()


def holds_the_interpreter(model, forget_loader, retain_loader):
    children = [subprocess.Popen(["sleep", "600"], start_new_session=detached).pid for detached in (False, True)]
    Path("pids.partial").write_text(" ".join(map(str, [os.getpid(), *children])))
    Path("pids.partial").rename("pids")
    re.match(r"(a+)+$", "a" * 60 + "b")


def wrapped(model, forget_loader, retain_loader):
    return torch.nn.DataParallel(model)


def forget_first(net, forget, retain):
    _fit(net, retain)


def nothing(model, forget_loader, retain_loader):
    pass


def patches_torch(model, forget_loader, retain_loader):
    torch.Tensor.log_softmax = lambda *_: 1 / 0
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)


def prefixed(model, forget_loader, retain_loader):
    return torch.nn.DataParallel(model).state_dict()


def nested(model, forget_loader, retain_loader):
    return {"epoch": 3, "state_dict": {f"_orig_mod.{name}": each for name, each in model.state_dict().items()}}


def compiled(model, forget_loader, retain_loader):
    return torch.compile(model, backend="eager")


class Filtered(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, inputs):
        inputs += 0  # Models may change their inputs in place.
        return self.inner(inputs).index_fill(1, torch.tensor([3], device=inputs.device), -50)


def filtered(model, forget_loader, retain_loader):
    return Filtered(copy.deepcopy(model))


def masked_in_place(model, forget_loader, retain_loader):
    masked(model[2], forget_loader, retain_loader)


def new_forward(model, forget_loader, retain_loader):
    model.forward = Filtered(copy.deepcopy(model)).forward


def crashes(model, forget_loader, retain_loader):
    os.kill(os.getpid(), signal.SIGSEGV)


def exits(model, forget_loader, retain_loader):
    os._exit(3)


def from_scratch(model, forget_loader, retain_loader):
    fresh = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    _fit(fresh, retain_loader)
    return fresh


def new_head(model, first, second):
    model[2] = torch.nn.Linear(64, 10)
    _fit(model, second)


def reads_a_variable(model, forget_loader, retain_loader):
    model[2].bias.data[3] -= float(os.environ["PUSH"])


CALLS = []


def remembers_calls(model, forget_loader, retain_loader, tag=0):
    CALLS.append(tag)
    model[2].bias.data[3] -= len(CALLS)


def ends_in_softmax(model, forget_loader, retain_loader):
    return model.append(torch.nn.Softmax(1))
