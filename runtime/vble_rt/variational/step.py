"""One VBLE step as a graph: the loss, its gradients and the Adam update."""

from collections.abc import Sequence

from vble_rt.autodiff.graph import Value, placeholder
from vble_rt.autodiff.reverse import gradients
from vble_rt.forward.likelihoods.gaussian import Likelihood, Observe
from vble_rt.priors.prior import Prior
from vble_rt.variational import adam
from vble_rt.variational.divergence import Belief, divergence
from vble_rt.variational.method import Method


def loss(
    prior: Prior,
    observe: Observe,
    method: Method,
    beliefs: Sequence[Belief],
    likelihood: type[Likelihood] = Likelihood,
) -> Value:
    """`−log p(y | D(z)) + λ · KL(q ‖ p)` in nats, at one draw `z` of q."""
    rate = placeholder("rate")
    misfit = likelihood.nats(observe, prior.decode(beliefs[0].draw, rate))
    return misfit + placeholder("prior_weight") * divergence(prior, method, rate, *beliefs)


def step(
    prior: Prior,
    observe: Observe,
    method: Method,
    shapes: Sequence[tuple[int, ...]],
    likelihood: type[Likelihood] = Likelihood,
) -> dict[str, Value]:
    """The optimiser's next state. `shapes` has one for each of the method's latents."""
    beliefs = [Belief.of(method, *pair) for pair in zip(method.prefixes, shapes, strict=True)]
    sizes = {}
    for q in beliefs:
        sizes[q.mean] = placeholder("mean_step") * (q.width if method.adam.in_widths else 1.0)
        if method.name != "map-z":
            sizes[q.log_width] = placeholder("log_width_step")
    found = gradients(loss(prior, observe, method, beliefs, likelihood), list(sizes))
    state: dict[str, Value] = {}
    for (variable, size), gradient in zip(sizes.items(), found, strict=True):
        state |= adam.update(variable, gradient, size)
    return state
