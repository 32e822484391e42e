"""Just the parts of PyTorch that dprof hooks, with the same names."""

import sys
from types import SimpleNamespace as Namespace

compiling = False
pre_hooks = []
post_hooks = []


class Module:
    def __call__(self, *arguments, **keywords):
        return self.forward(*arguments, **keywords)


class Optimizer:
    def step(self):
        for hook in [*pre_hooks, *post_hooks]:
            hook(self, (), {})


class Batches:
    def __init__(self, items):
        self.items = iter(items)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.items)


nn = Namespace(Module=Module)
compiler = Namespace(is_dynamo_compiling=lambda: compiling)
autograd = Namespace(_engine_run_backward=lambda: None)
utils = Namespace(data=Namespace(
    get_worker_info=lambda: None, dataloader=Namespace(_BaseDataLoaderIter=Batches)))
sys.modules["torch.optim.optimizer"] = Namespace(
    register_optimizer_step_pre_hook=pre_hooks.append,
    register_optimizer_step_post_hook=post_hooks.append)
