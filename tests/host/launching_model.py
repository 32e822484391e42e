"""Trains a model of real PyTorch on the CPU, whose operator launches kernels on a fake CUDA."""

import ctypes
import sys
import threading

import torch
from fakes import Cuda

cuda = Cuda()


@torch.library.custom_op("test::scale", mutates_args=())
def scale(x: torch.Tensor, others: list[torch.Tensor], bias: torch.Tensor | None) -> torch.Tensor:
    cuda.launch("scale_kernel")
    cuda.launch("scale_epilogue")
    return x.clone()


@torch.library.custom_op("test::scale_backward", mutates_args=())
def scale_backward(gradient: torch.Tensor) -> torch.Tensor:
    cuda.launch("gradient_kernel")
    return gradient.clone()


scale.register_autograd(lambda _, gradient: (scale_backward(gradient), [None, None], None))
OTHERS = [torch.ones(2, dtype=torch.int64), torch.ones(1, 2, 1, 2, 1, 2, dtype=torch.bfloat16)]


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, x):
        return scale(x * self.weight, OTHERS, None)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Layer(), Layer()])

    def forward(self, batch, detour=False):
        if detour:
            cuda.launch("detour_kernel")
        return self.layers[1](self.layers[0](batch["rows"]))


class Wrapper(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, *arguments, **keywords):
        return self.module(*arguments, **keywords)


model = Wrapper(Model())
optimizer = torch.optim.SGD(model.parameters(), 0.0)


def train():
    """Step 6 has a larger batch, and step 7 begins with another kernel."""
    for step in range(9):
        batch = {"rows": torch.ones(16 if step == 6 else 8, 4)}
        model(batch, detour=step == 7).sum().backward()
        optimizer.step()


def on_a_thread():
    def work():
        train()
        threading.Event().wait(0.5)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def through_the_engine():
    for _ in range(3):
        output = model({"rows": torch.ones(8, 4)})
        torch.autograd.Variable._execution_engine.run_backward(
            tensors=(output,), grad_tensors=(torch.ones_like(output),), keep_graph=False,
            create_graph=False, inputs=(), allow_unreachable=True, accumulate_grad=True)
        optimizer.step()


def in_a_graph():
    """The graph is captured after the first steps, when operators are no longer recorded."""
    train()
    graph = Graph()
    graph.capture_begin()
    kernels = cuda.capture(lambda: model({"rows": torch.ones(3, 4)}))
    graph.capture_end()
    for _ in range(2):
        cuda.replay(kernels)
    for node in range(201, 201 + len(kernels)):
        cuda.fake.fake_destroy_node(ctypes.c_void_p(node))


class Graph:
    """PyTorch for the CPU cannot capture, so its hooks are put on this."""

    def capture_begin(self):
        pass

    def capture_end(self):
        pass


def hook_graph():
    import gc
    from _dprof.origins import Origins
    from _dprof.pytorch import follow_captures

    follow_captures(Graph, next(each for each in gc.get_objects() if type(each) is Origins))


hook_graph()
globals()[sys.argv[1]]()
