"""A small residual network, trained on opweave's operators alone by a tiny autograd."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opweave as ow
from cases import OPERATORS


class Node:
    def __init__(self, value):
        self.value, self.grad = value, None


class Tape:
    """Differentiates any operator through the names that its backward shares with it."""

    def __init__(self):
        self.steps = []

    def __call__(self, op, **arguments):
        forward = OPERATORS[op]
        nodes = {name: node for name, node in arguments.items() if isinstance(node, Node)}
        known = arguments | {name: node.value for name, node in nodes.items()}
        results = (
            getattr(ow, op)(**known, saved=True) if forward.saves else (getattr(ow, op)(**known),)
        )
        known |= dict(zip(forward.outputs, results, strict=True)) | {"result": results[0]}
        known |= {f"{name}_shape": node.value.shape for name, node in nodes.items()}
        self.steps.append((OPERATORS[f"{op}_backward"], Node(results[0]), nodes, known))
        return self.steps[-1][1]

    def backward(self, loss):
        loss.grad = ow.fill(value=1)
        for op, result, nodes, known in reversed(self.steps):
            known["grad"] = result.grad
            arguments = {name: known[name] for name in [*op.inputs, *op.options] if name in known}
            targets = [nodes.get(name.removeprefix("grad_")) for name in op.outputs]
            out = [ow.SKIP if node is None else node.grad for node in targets]
            several = len(out) > 1
            grads = getattr(ow, op.name)(
                **arguments, out=out if several else out[0], accumulate=True
            )
            for node, grad in zip(targets, grads if several else [grads], strict=True):
                if node is not None:
                    node.grad = grad


def make_parameters(random, channels=32):
    values = {"w": random.normal(0, 0.05, (10, 16 * channels)), "b": np.zeros(10)}
    for layer, inputs in enumerate((1, channels, channels)):
        values[f"w{layer}"] = random.normal(0, 0.1, (channels, inputs, 3, 3))
        values |= {f"scale{layer}": np.ones(channels), f"bias{layer}": np.zeros(channels)}
    values["w"] = values["w"].reshape(10, channels, 4, 4)
    return {name: Node(ow.from_dlpack(value.astype(np.float32))) for name, value in values.items()}


def network(tape, p, images):
    """Logits as [N, 10, 1, 1]."""

    def layer(x, i):
        x = tape("conv", x=x, weights=p[f"w{i}"], padding=1)
        return tape("group_norm", x=x, scale=p[f"scale{i}"], bias=p[f"bias{i}"], groups=4)

    x = tape("relu", x=layer(images, 0))
    branch = layer(tape("relu", x=layer(x, 1)), 2)
    x = tape("max_pool", x=tape("relu", x=tape("add", a=x, b=branch)))
    return tape("conv", x=x, weights=p["w"], bias=p["b"])


def backpropagate(parameters, images, labels):
    tape = Tape()
    logits = network(tape, parameters, images)
    tape.backward(tape("cross_entropy", x=logits, targets=labels.reshape(-1, 1, 1)))


def digits():
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    return train_test_split(images, data.target.astype(np.int64), test_size=0.25, random_state=0)


def test_gradients_through_the_residual_branch_are_pytorchs():
    images, _, labels, _ = (array[:16] for array in digits())
    parameters = make_parameters(np.random.default_rng(0))
    backpropagate(parameters, images, labels)

    p = {
        name: torch.tensor(node.value.numpy()).double().requires_grad_()
        for name, node in parameters.items()
    }

    def layer(x, i):
        return F.group_norm(F.conv2d(x, p[f"w{i}"], padding=1), 4, p[f"scale{i}"], p[f"bias{i}"])

    x = layer(torch.tensor(images).double(), 0).relu()
    x = F.max_pool2d((x + layer(layer(x, 1).relu(), 2)).relu(), 2)
    F.cross_entropy(F.conv2d(x, p["w"], p["b"]).flatten(1), torch.tensor(labels)).backward()
    for name, node in parameters.items():
        error = np.linalg.norm(node.grad.numpy() - p[name].grad.numpy()) / p[name].grad.norm()
        assert error < 1e-4, name


def test_it_learns_the_digits():
    train_images, test_images, train_labels, test_labels = digits()
    random = np.random.default_rng(0)
    parameters = make_parameters(random)
    moments = {name: [ow.zeros(p.value.shape) for _ in range(2)] for name, p in parameters.items()}
    steps = 400
    with ow.Context():
        for step in range(1, steps + 1):
            batch = random.choice(len(train_labels), 32, replace=False)
            backpropagate(parameters, train_images[batch], train_labels[batch])
            rate = 0.005 * (1 - step / steps)
            for name, p in parameters.items():
                ow.adamw_step(p.value, p.grad, *moments[name], learning_rate=rate, step=step)
                p.grad = None
        assert ow.stats()["reference_fallbacks"] == 0
        assert ow.stats()["plan_builds"] < 50, "the rate and the step are run-time scalars"
    predicted = ow.argmax(network(Tape(), parameters, test_images).value, axes=1).numpy().ravel()
    accuracy = np.mean(predicted == test_labels)
    print(f"test accuracy: {accuracy:.1%}")
    assert accuracy > 0.97
