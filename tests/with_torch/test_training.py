import copy
import itertools

import numpy as np
import pytest
import torch
from PIL import Image

from measures import psnr, relative_error
from vble_export.interface import AllParts
from vble_export.verification import verify
from vble_models.architectures import build
from vble_models.autoencoder import LATENTS, LappedAutoencoder
from vble_models.cases import Cases
from vble_models.lapped import lapped_basis
from vble_models.layers import Conv
from vble_models.optimiser import Optimiser
from vble_models.published_training import PublishedTrainer
from vble_models.runs import check_resumable
from vble_models.training import Trainer
from vble_rt import Restorer
from vble_rt.cli.main import main
from vble_rt.priors.prior import Prior


def test_the_starting_transform_is_orthonormal_across_blocks():
    basis = lapped_basis(LATENTS)[0]
    overlaps = torch.nn.functional.conv2d(basis, basis, stride=8, padding=8)
    expected = torch.zeros_like(overlaps)
    expected[..., 1, 1] = torch.eye(LATENTS)
    torch.testing.assert_close(overlaps, expected)


def test_a_resumed_run_matches_an_unbroken_one_and_stays_causal(photo, tmp_path):
    images, path = [Image.fromarray(photo)], tmp_path / "run.pt"
    unbroken, broken, resumed = Trainer(path), Trainer(path), Trainer(path, seed=9)
    list(unbroken.train_autoencoder(images, 3))
    list(itertools.islice(broken.train_autoencoder(images, 3), 2))
    broken.save()
    resumed.resume(torch.load(path))
    assert len(list(resumed.train_autoencoder(images, 3))) == 1
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict())
    assert not torch.equal(resumed.model.synthesis, LappedAutoencoder().synthesis)

    # p(z) is a density only if no coefficient's prediction sees itself or a later one.
    latent = torch.randn(1, LATENTS, 5, 5, requires_grad=True)
    terms = resumed.model.eval().rate_terms(latent, latent)
    for index in (12, 25 * 40 + 12, 25 * LATENTS - 1):
        predicted = sum(term.flatten()[index] for term in terms.values())
        seen = torch.autograd.grad(predicted, latent, retain_graph=True)[0].flatten()
        assert seen[:index].any()
        assert not seen[index:].any()


@pytest.mark.parametrize("part", ["estimator", "head"])
def test_a_resumed_part_matches_an_unbroken_one(photo, tmp_path, part):
    path, images = tmp_path / "run.pt", [Image.fromarray(photo)]
    source = Cases(Prior.load(), images, 0, None) if part == "head" else images
    unbroken, broken, resumed = Trainer(path), Trainer(path), Trainer(path, seed=9)
    start = copy.deepcopy(getattr(unbroken, part).state_dict())
    list(getattr(unbroken, f"train_{part}")(source, 2))
    next(getattr(broken, f"train_{part}")(source, 2))
    broken.save()
    resumed.resume(torch.load(path))
    assert len(list(getattr(resumed, f"train_{part}")(source, 2))) == 1
    found = getattr(resumed, part).state_dict()
    torch.testing.assert_close(found, getattr(unbroken, part).state_dict())
    assert sum(map(torch.equal, start.values(), found.values())) <= 1


def test_a_checkpoint_of_format_1_resumes(photo, tmp_path):
    """Its head reads 17 planes, writes 20 and has no description of the noise."""
    old = Trainer(tmp_path / "run.pt")
    del old.head.describe
    for one in old.head.passes:
        one.read, one.write = Conv(17, 64, 2, stride=2), Conv(64, 20, 1, gain=0.02)
    optimiser = Optimiser(old.head, 1.4e-3, [(old.head.writers, 7e-4)])
    optimiser.step([torch.randn_like(weight) for weight in optimiser.weights], 10, 1)
    old.optimisers = {"autoencoder": old.optimisers["autoencoder"], "head": optimiser}
    old.networks.trained.add("head")
    old.save()
    state = torch.load(tmp_path / "run.pt") | {"format": 1}
    check_resumable(state, "vble-lapped")

    new = Trainer(tmp_path / "run.pt", seed=9)
    new.resume(state)
    before, after = optimiser.state_dict(), new.optimisers["head"].state_dict()
    pairs = [(value, new.head.state_dict()[name]) for name, value in old.head.state_dict().items()]
    pairs += zip(before["momenta"], after["momenta"], strict=False)
    pairs += [
        (one["exp_avg"], after["adam"]["state"][n]["exp_avg"])
        for n, one in before["adam"]["state"].items()
    ]
    for stored, loaded in pairs:
        assert torch.equal(loaded[tuple(map(slice, stored.shape))], stored)
        assert loaded.count_nonzero() == stored.count_nonzero()
    cases = Cases(Prior.load(), [Image.fromarray(photo)], 0, None)
    assert len(list(new.train_head(cases, 2))) == 1


def test_muon_moves_as_torch_s_own():
    ours = Conv(24, 16, 1)
    start = ours.weight.detach().flatten(1).clone()
    theirs = start.clone()
    reference = torch.optim.Muon(
        [theirs], weight_decay=0.02, adjust_lr_fn="match_rms_adamw", ns_steps=4
    )
    optimiser = Optimiser(ours, 0.1, [])
    for done in range(3):
        theirs.grad = torch.randn_like(theirs) * 0.01
        reference.param_groups[0]["lr"] = 0.1 * (done + 1) / 40
        reference.step()
        optimiser.step([theirs.grad.view_as(ours.weight), torch.zeros(16)], 1000, 1)
    # The reference rounds to bfloat16.
    assert relative_error((ours.weight.detach().flatten(1) - start).numpy(), theirs - start) < 0.05


def test_the_command_trains_a_prior_without_a_head(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "a.png")
    output = tmp_path / "prior.onnx"
    assert main(["train", str(tmp_path), "-o", str(output), "--steps=3", "--head-steps=0"]) == 0
    assert Prior.load(output).manifest.head == 0
    assert torch.load(output.with_suffix(".pt"))["optimisers"]["autoencoder"]["done"] == 3
    restorer = Restorer(output)
    assert np.abs(restorer.restore(photo, noise=1).image - photo).mean() < 2
    holed = np.where(np.eye(*photo.shape[:2])[..., None], np.nan, photo)
    known = np.isfinite(holed)
    np.testing.assert_allclose(
        restorer.restore(holed, noise=0).image[known], photo[known], atol=1e-3
    )


def test_fine_tuning_starts_from_the_default(restorer, photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "a.png")
    output = tmp_path / "prior.onnx"
    assert (
        main(["train", str(tmp_path), "-o", str(output), "--from=default", "--head-steps=2"]) == 0
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "prior.onnx", "prior.pt"]
    tuned, default = (one.restore(photo, noise=20).image for one in (Restorer(output), restorer))
    assert 45 < psnr(default, tuned) < 100


def test_the_default_loads_back_whole(tmp_path):
    trainer = Trainer(tmp_path / "unused.pt")
    parts = AllParts(trainer.model, trainer.head, trainer.estimator).eval().requires_grad_(False)
    with pytest.raises(ValueError, match="does not match"):
        verify(Prior.load(), parts)
    trainer.start_from(Prior.load())
    verify(Prior.load(), parts)


@pytest.mark.parametrize("name", ["mbt2018", "vae-v1"])
def test_a_published_model_trains_resumes_and_fine_tunes(name, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo).save("a.png")
    torch.manual_seed(0)
    unbroken = PublishedTrainer(name, build(name, 8), tmp_path / "unbroken.pt")
    broken = PublishedTrainer(name, copy.deepcopy(unbroken.model), tmp_path / "run.pt")
    losses = list(unbroken.train_autoencoder([Image.fromarray(photo)], 40))
    assert np.mean(losses[-5:]) < 0.96 * np.mean(losses[:5])
    list(itertools.islice(broken.train_autoencoder([Image.fromarray(photo)], 40), 38))
    broken.save()

    assert main(f"train . --architecture {name} --steps 40 -o run.onnx".split()) == 0
    torch.testing.assert_close(torch.load("run.pt")["state_dict"], unbroken.model.state_dict())
    assert Prior.load("run.onnx").manifest.name == name
    assert main(["train", ".", "--checkpoint=run.pt", "-o", "other.onnx"]) == 1

    monkeypatch.setattr("vble_rt.cli.train.export_model", lambda *given: given[2].touch())
    assert main(f"train . --architecture {name} --from run.pt --steps 2 -o tuned.onnx".split()) == 0
    for flag in "--from unbroken.pt", "--width 9":
        assert main(f"train . --architecture {name} {flag} --steps 3 -o tuned.onnx".split()) == 1
    first = next(key for key in unbroken.model.state_dict() if key.endswith("0.weight"))
    start, tuned = (torch.load(path)["state_dict"][first] for path in ("run.pt", "tuned.pt"))
    assert 0 < relative_error(tuned.numpy(), start) < 0.01


@pytest.mark.parametrize(("name", "millions", "side"), [("vae-v1", 8.3, 16), ("vae-v2", 12, 4)])
def test_the_vaes_have_the_paper_s_sizes(name, millions, side):
    model = build(name, 192)
    assert round(sum(weight.numel() for weight in model.parameters()) / 1e6, 1) == millions
    assert model.encode(torch.rand(1, 3, 256, 256), None)[0].shape == (1, 192, side, side)
