"""`vble-rt train`"""

import math
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from vble_export import export_prior
from vble_export.checkpoints import read_checkpoint
from vble_export.sources import check_architecture, export_model, export_networks, load_model
from vble_models.architectures import CODECS, build, from_zoo
from vble_models.autoencoder import NAME
from vble_models.cases import Cases
from vble_models.crops import training_images
from vble_models.int8_ranges import with_int8_ranges
from vble_models.published_training import USUAL_ALPHA, PublishedTrainer
from vble_models.runs import check_resumable
from vble_models.training import Trainer
from vble_rt.cli import common
from vble_rt.files import images_in
from vble_rt.priors.prior import Prior

# The options that a kind of architecture takes, with their values from scratch and in fine-tuning.
_LAPPED = {"steps": (30_000, 0), "estimator_steps": (0, 0), "head_steps": (25_000, 1000)}
_VAE = {"steps": (100_000, 10_000), "width": (192, None)}
_CODEC = {**_VAE, "alpha": (USUAL_ALPHA, USUAL_ALPHA), "quality": (None, None)}
_MEASURED_CASES = 64
_RECIPE = ("start", "quality", "width", "alpha")
_LEAST = {"steps": 0, "estimator_steps": 0, "head_steps": 0, "threads": 1, "seed": 0, "width": 4}


def run(options: Namespace) -> None:
    check_architecture(options.architecture)
    checkpoint = options.checkpoint or options.output.with_suffix(".pt")
    state = _take_up(options, checkpoint) if checkpoint.exists() else None
    _settle(options)
    paths = images_in(options.folder)
    if not (options.steps or options.start or options.quality or state):
        raise ValueError("--steps 0 keeps a trained autoencoder, so it needs --from")
    outputs = [options.output] if state else [options.output, checkpoint]
    common.check_outputs(outputs, [*paths, checkpoint], options)
    if options.threads:
        torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    train = _train_lapped if options.architecture == NAME else _train_published
    train(options, checkpoint, state, training_images(paths))


def _take_up(options: Namespace, checkpoint: Path) -> dict[str, Any]:
    """Go on with the options that the checkpoint's run began with, or refuse other ones."""
    state = read_checkpoint(checkpoint)
    with common.naming(checkpoint):
        check_resumable(state, options.architecture)
        for name, value in state["recipe"].items():
            if vars(options)[name] not in (None, value):
                raise ValueError(
                    f"its run began with another {_flag(name)}; delete it, or give another "
                    "output or --checkpoint"
                )
    vars(options).update(state["recipe"])
    done = ", ".join(f"{part} {one['done']}" for part, one in state["optimisers"].items())
    print(f"Resuming {checkpoint}. Steps done: {done}")
    return state


def _settle(options: Namespace) -> None:
    """Refuse what does not apply to the architecture, and fill in what is not given."""
    architecture, given = options.architecture, vars(options)
    usual = _LAPPED if architecture == NAME else _CODEC if architecture in CODECS else _VAE
    fine_tuning = bool(options.start) or options.quality is not None
    for name in {**_LAPPED, **_CODEC}:
        if name not in usual and given[name] is not None:
            raise ValueError(f"{_flag(name)} does not apply to {architecture}")
    if fine_tuning and options.width is not None:
        raise ValueError("--width does not apply in fine-tuning: it is read from the weights")
    given.update({name: usual[name][fine_tuning] for name in usual if given[name] is None})
    for name, least in _LEAST.items():
        if given[name] is not None and given[name] < least:
            raise ValueError(f"{_flag(name)} must be {least} or more, not {given[name]}")
    if options.alpha is not None and not 0 < options.alpha < math.inf:
        raise ValueError(f"--alpha must be a positive number, not {options.alpha}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-").replace("start", "from")


def _train_lapped(
    options: Namespace,
    checkpoint: Path,
    state: dict[str, Any] | None,
    images: Sequence[Image.Image],
) -> None:
    trainer = Trainer(checkpoint, options.seed, options.device)
    if state:
        trainer.resume(state)
    elif options.start:
        trainer.start_from(Prior.load(None if options.start == "default" else options.start))
    _follow_autoencoder(trainer, images, options)
    if (done := trainer.optimisers["estimator"].done) < options.estimator_steps:
        gains = trainer.train_estimator(images, options.estimator_steps)
        _follow("Estimator", gains, options.estimator_steps, done, "gain {:.2f} dB")
    if (done := trainer.optimisers["head"].done) < options.head_steps:
        estimator = trainer.estimator if "estimator" in trainer.networks.trained else None
        prior = export_prior(trainer.model, estimator=estimator)
        cases = Cases(prior, images, trainer.seed, options.threads)
        gains = trainer.train_head(cases, options.head_steps)
        _follow("Head", gains, options.head_steps, done, "gain {:.2f} dB")
    prior = export_networks(trainer.networks)
    if trainer.networks.trained != {"autoencoder"}:
        prior = with_int8_ranges(prior, images, _MEASURED_CASES)
    prior.save(options.output)


def _train_published(
    options: Namespace,
    checkpoint: Path,
    state: dict[str, Any] | None,
    images: Sequence[Image.Image],
) -> None:
    architecture = options.architecture
    torch.manual_seed(options.seed)
    if state or options.start:
        model = load_model(architecture, checkpoint if state else Path(options.start))
    elif options.quality is not None:
        model = from_zoo(architecture, options.quality)
    else:
        model = build(architecture, options.width)
    trainer = PublishedTrainer(
        architecture, model, checkpoint, options.alpha, options.seed, options.device
    )
    if state:
        trainer.resume(state)
    elif options.start or options.quality:
        trainer.inherited = ["autoencoder"]
    _follow_autoencoder(trainer, images, options)
    with common.output_file(options.output, options) as output:
        export_model(architecture, model, output)


def _follow_autoencoder(
    trainer: Trainer | PublishedTrainer, images: Sequence[Image.Image], options: Namespace
) -> None:
    trainer.recipe, steps = {name: vars(options)[name] for name in _RECIPE}, options.steps
    done = trainer.optimisers["autoencoder"].done
    _follow("Autoencoder", trainer.train_autoencoder(images, steps), steps, done, "loss {:.3f}")


def _follow(title: str, figures: Iterable[float], total: int, done: int, form: str) -> None:
    with common.progress_bar(total, initial=min(done, total), desc=title) as bar:
        for figure in figures:
            bar.set_postfix_str(form.format(figure), refresh=False)
            bar.update()
