"""Running an export as the runtime will, and comparing it with its source."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vble_export.interface import AllParts
from vble_rt.autodiff.graph import constant, placeholder, total
from vble_rt.autodiff.reverse import gradients
from vble_rt.backends import Backend
from vble_rt.priors.estimator_interface import STRIDE, estimator_input_shapes
from vble_rt.priors.head_inputs import PER_PASS, head_input_shapes
from vble_rt.priors.prior import Prior

VALUE_TOLERANCE = 1e-4
# A ReLU whose input rounds to the other side of zero switches its whole gradient.
GRADIENT_TOLERANCE = 1e-2

_VARIABLES = ("latent", "latent_mean")


def example_inputs(parts: AllParts, batch: int, strides: tuple[int, int]) -> dict[str, Tensor]:
    """Smooth images whose sides are the given numbers of strides, and a draw of their latents."""
    manifest = parts.model.manifest
    generator = torch.Generator().manual_seed(0)
    coarse = torch.rand(batch, manifest.channels, 6, 6, generator=generator)
    size = [count * manifest.stride for count in strides]
    image = functional.interpolate(coarse, size, mode="bilinear")
    rate = torch.tensor(math.sqrt(math.prod(manifest.rates or (1,))))
    mean = parts.encode(image, rate)["encoded"]
    latent = mean + 0.5 * torch.randn(mean.shape, generator=generator)
    inputs = {"image": image, "latent": latent, "latent_mean": mean, "rate": rate}

    def random(shape: tuple[int, ...]) -> Tensor:
        return torch.rand(batch, *shape[1:], generator=generator)

    if parts.head_passes:
        shapes = head_input_shapes(manifest.channels, tuple(size))
        inputs["draft"] = image + random(shapes.pop("estimate")) / rate
        for name in PER_PASS:
            shape = shapes.pop(name)
            inputs |= {f"{name}_{n + 1}": random(shape) / rate for n in range(parts.head_passes)}
        inputs |= {name: random(shape) for name, shape in shapes.items()}
        inputs["draft_std"] /= rate
        inputs["local_rate"] += rate
    if parts.estimator is not None:
        shapes = estimator_input_shapes(tuple(count * STRIDE for count in strides))
        inputs |= {name: random(shape) for name, shape in shapes.items()}
    return inputs


def check_runs(source: AllParts) -> None:
    manifest = source.model.manifest
    try:
        outputs = source(example_inputs(source, 2, (2, 3)))
    except RuntimeError as error:
        raise ValueError(
            f"the model fails on images of {manifest.channels}×{2 * manifest.stride}×"
            f"{3 * manifest.stride} ({error}); it must be fully convolutional, with the channels "
            "and the stride that it declares"
        ) from error
    for name in outputs.keys() & {"encoded_width", "prior_scale"}:
        if not (outputs[name] > 0).all():
            raise ValueError(
                f"the model's {name} is not positive; it must be a standard deviation, such as "
                "exp(logvar / 2)"
            )


def verify(prior: Prior, source: AllParts) -> None:
    """Compare every output, and the gradients through them, at a size that was not traced."""
    inputs = example_inputs(source, 2, (2, 3))
    variables = [inputs[name].requires_grad_() for name in _VARIABLES]
    expected = source(inputs)
    generator = torch.Generator().manual_seed(1)
    probes = {name: torch.randn(out.shape, generator=generator) for name, out in expected.items()}
    probed = torch.stack([(expected[name] * probe).sum() for name, probe in probes.items()]).sum()
    expected_gradients = torch.autograd.grad(probed, variables, materialize_grads=True)

    feeds = {name: placeholder(name, tensor.shape) for name, tensor in inputs.items()}
    outputs = dict(zip(expected, prior.graph.call(feeds, list(expected)), strict=True))
    loss = sum((total(outputs[n] * probe.numpy()) for n, probe in probes.items()), constant(0.0))
    found_gradients = gradients(loss, [feeds[name] for name in _VARIABLES])
    for name, found, wanted in zip(_VARIABLES, found_gradients, expected_gradients, strict=True):
        outputs[f"gradient of {name}"], expected[f"gradient of {name}"] = found, wanted

    results = (
        Backend()
        .compile(outputs)
        .run({name: item.detach().numpy() for name, item in inputs.items()})
    )
    for name, tensor in expected.items():
        reference = tensor.detach().numpy()
        error = np.linalg.norm(results[name] - reference) / (np.linalg.norm(reference) + 1e-30)
        if not error <= (VALUE_TOLERANCE if name in probes else GRADIENT_TOLERANCE):
            raise ValueError(
                f"the export does not match its source: {name} has a relative error of {error:.1e}"
            )
