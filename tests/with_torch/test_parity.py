"""Exported priors and the step graph against PyTorch and autograd, on random weights."""

import copy
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from cuda_kernels import nodes_without_a_kernel
from measures import relative_error
from references import KERNEL, NOISE, RATE, WEIGHT, loss, reference
from vble_export.sources import ARCHITECTURES
from vble_rt import Restorer
from vble_rt.autodiff.graph import placeholder
from vble_rt.autodiff.reverse import gradients
from vble_rt.cli.main import main
from vble_rt.forward.operators import Operator
from vble_rt.priors.prior import Prior
from vble_rt.variational import step
from vble_rt.variational.adam import MOMENTS, Adam
from vble_rt.variational.divergence import Belief, latent_nats
from vble_rt.variational.method import Method

TOLERANCE = 1e-4
PAPER = Method("vble", "uniform", Adam(0.9, 0.999, 0.1, 0.1, in_widths=False, slows=False))


@pytest.fixture(scope="module", params=ARCHITECTURES)
def source(request, tmp_path_factory):
    source, folder = reference(request.param), tmp_path_factory.mktemp("export")
    torch.save(source.model.state_dict(), folder / "weights.pt")
    source.path = folder / "prior.onnx"
    files = f"--checkpoint={folder / 'weights.pt'}", f"--output={source.path}"
    assert main(["export", request.param, *files]) == 0
    source.prior = Prior.load(source.path)
    source.methods = [Method(), PAPER, Method("map-z")]
    if source.side:
        source.methods += [Method("joint"), Method("joint", "uniform")]
    source.model.requires_grad_(False)
    return source


@pytest.fixture(params=[(1, 1, 2), (2, 2, 1)], ids=["wide", "two tall"])
def case(request, source):
    torch.manual_seed(1)
    batch, *counts = request.param
    unit = max(source.prior.manifest.stride, 16)
    image = torch.rand(batch, 3, *(unit * count for count in counts))
    means = {"": source.encode(image)}
    if source.side:
        means["side_"] = source.side(means[""])
    observed = torch.rand_like(image)[..., 1:, 2:]
    return SimpleNamespace(
        image=image,
        start={f"{prefix}mean": mean for prefix, mean in means.items()}
        | {f"{prefix}log_width": torch.randn_like(m) * 0.2 - 2.5 for prefix, m in means.items()},
        epsilons=[
            {f"{prefix}epsilon": torch.rand_like(mean) * 3 - 1.5 for prefix, mean in means.items()}
            for _ in range(10)
        ],
        observed=observed,
        precision=(torch.rand_like(observed) < 0.7) / NOISE**2,
    )


def feeds(case):
    fixed = {name: vars(case)[name] for name in ("image", "observed", "precision")}
    return {**fixed, "rate": RATE, "prior_weight": WEIGHT}


def shapes(case, method):
    return [tuple(case.start[prefix + "mean"].shape) for prefix in method.prefixes]


def variables_of(case, method):
    kinds = ["mean"] if method.name == "map-z" else ["mean", "log_width"]
    names = [prefix + kind for prefix in method.prefixes for kind in kinds]
    variables = {name: value.clone() for name, value in case.start.items()}
    return variables, {name: variables[name].requires_grad_() for name in names}


def test_encoder_and_decoder(source, case, backend):
    latent, rate = case.start["mean"] + case.epsilons[0]["epsilon"], placeholder("rate")
    outputs = source.prior.encode(placeholder("image", case.image.shape), rate)
    outputs["decoded"] = source.prior.decode(placeholder("latent", latent.shape), rate)
    found = backend.compile(outputs).run({**feeds(case), "latent": latent})
    assert relative_error(found["mean"], case.start["mean"]) < TOLERANCE
    assert relative_error(found["decoded"], source.decode(latent)) < TOLERANCE


def test_the_rate_of_each_value_from_the_centre_to_the_far_tails(source, case, backend):
    """Against float64, as CompressAI's float32 rounds its factorised model's upper tail away."""
    exact = copy.deepcopy(source)
    exact.model.double()
    mean = case.start["mean"]
    spread = np.geomspace(1e-3, 400, mean.numel()) * np.resize([1, -1], mean.numel())
    latent = mean + torch.tensor(spread).float().view_as(mean)
    drawn, inputs = placeholder("latent", mean.shape), {"latent": latent, "rate": RATE}
    side, given = None, None
    if source.side:
        side = torch.linspace(-300, 300, case.start["side_mean"].numel())
        inputs["side"] = side = side.view_as(case.start["side_mean"])
        given = placeholder("side", side.shape)
    terms = source.prior.rate_terms(drawn, drawn, placeholder("rate"), given)
    outputs = {"latent_nats": latent_nats(drawn, terms, source.prior.manifest.family)}
    expected = {"latent_nats": exact.nats(latent.double(), side.double() if given else None)}
    if given:
        outputs["side_nats"], expected["side_nats"] = (
            terms.side_nats,
            exact.side_nats(side.double()),
        )
    for name, found in backend.compile(outputs).run(inputs).items():
        np.testing.assert_allclose(found, expected[name], rtol=2e-3, atol=1e-3)
        assert found.max() > 20


@pytest.mark.parametrize("data_weight", [1, 0], ids=["whole", "rate alone"])
def test_loss_and_gradients(source, case, backend, data_weight):
    case.precision *= data_weight
    for method in source.methods:
        tensors, free = variables_of(case, method)
        expected = loss(source, method, case, tensors, case.epsilons[0])
        expected.backward()

        pairs = zip(method.prefixes, shapes(case, method), strict=True)
        beliefs = [Belief.of(method, *pair) for pair in pairs]
        ours = step.loss(source.prior, Operator.of(KERNEL), method, beliefs)
        chosen = [value for belief in beliefs for value in belief[:2] if value.name in free]
        outputs = {f"by_{v.name}": g for v, g in zip(chosen, gradients(ours, chosen), strict=True)}
        program = backend.compile({"loss": ours, **outputs})
        found = program.run({**feeds(case), **case.start, **case.epsilons[0]})

        assert found["loss"] == pytest.approx(expected.item(), rel=TOLERANCE), method
        for name, tensor in free.items():
            assert relative_error(found[f"by_{name}"], tensor.grad) < TOLERANCE, (method, name)


@pytest.mark.parametrize("choice", [0, 1, -1], ids=["default", "paper", "last"])
def test_ten_step_trajectory(source, case, backend, choice):
    method = source.methods[choice]
    settings, (tensors, free) = method.adam, variables_of(case, method)
    adam = torch.optim.Adam(
        [
            {"params": [v], "lr": settings.mean_step if "mean" in n else settings.log_width_step}
            for n, v in free.items()
        ],
        betas=(settings.momentum_decay, settings.energy_decay),
    )
    decay = torch.optim.lr_scheduler.LinearLR(adam, 1, 0 if settings.slows else 1, 10)
    for epsilons in case.epsilons:
        adam.zero_grad()
        loss(source, method, case, tensors, epsilons).backward()
        before = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        adam.step()
        decay.step()
        for prefix in method.prefixes if settings.in_widths else ():
            mean, earlier = tensors[prefix + "mean"], before[prefix + "mean"]
            mean.data = earlier + (mean.data - earlier) * before[prefix + "log_width"].exp()

    graph = step.step(source.prior, Operator.of(KERNEL), method, shapes(case, method))
    moments = {f"{n}_{moment}": np.zeros(v.shape) for n, v in free.items() for moment in MOMENTS}
    found = backend.compile(graph).loop(
        {**case.start, **moments},
        feeds(case),
        ({**s, **e} for s, e in zip(settings.schedule(10), case.epsilons, strict=True)),
    )
    for name, expected in free.items():
        assert relative_error(found[name], expected.detach()) < 1e-3
        # Large values could hide a wrong move.
        moved = found[name] - case.start[name].numpy()
        assert relative_error(moved, expected.detach() - case.start[name]) < 1e-3


def test_both_libraries_restore_alike_and_every_node_has_a_cuda_kernel(source, photo, graphs):
    restorers = [Restorer(source.path, "cpu", library) for library in ("onnxruntime", "torch")]
    for method in source.methods:
        options = {"scale": 2, "noise": 3, "steps": 3, "effort": "fast"}
        options |= {"method": method.name, "family": method.family}
        ours, theirs = (one.restore(photo[:19, :25], **options) for one in restorers)
        assert ours.image.shape == (38, 50, 3)
        assert np.sqrt(np.mean((ours.image - theirs.image) ** 2)) < 0.5
        assert (ours.std > 0).all()
    assert sum("next_mean" in graph for graph in graphs) == 2 * len(source.methods)
    assert not [name for graph in graphs for name in nodes_without_a_kernel(graph)]


def test_any_prior_can_be_frozen(source, photo, tmp_path):
    restorer, observed = Restorer(source.path, "cpu"), np.float32(photo[:19, :25])
    options = {"noise": 3, "steps": 2, "effort": "fast", "data_range": (0, 255)}
    restorer.freeze(tmp_path / "frozen.onnx", observed.shape, **options)
    session = onnxruntime.InferenceSession(tmp_path / "frozen.onnx", None, ["CPUExecutionProvider"])
    (image,) = session.run(["image"], {"observed": observed.transpose(2, 0, 1)[None]})[0]
    expected = restorer.restore(observed, **options).image
    assert relative_error(image.transpose(1, 2, 0), expected) < 0.01


def test_export_holds_no_paths_and_suits_the_oldest_runtime(source):
    model = onnx.load(source.path)
    onnx.checker.check_model(model)
    assert model.ir_version == 10
    assert {note.key for node in model.graph.node for note in node.metadata_props} <= {
        "vble_rt.lower_bound"
    }
