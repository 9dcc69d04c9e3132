"""vble-rt beside its peers, by turns in one run.

Needs the `dev` extra and `pip install deepinv`.
"""

import argparse
import copy
import itertools
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data

from peers import Dpir, TorchVble
from timing import Command, medians, timed
from vble_export.sources import export_model
from vble_models.architectures import build
from vble_rt import Restorer
from vble_rt.autodiff.graph import apply, nodes_behind, placeholder
from vble_rt.backends import Backend
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.operators import Operator
from vble_rt.scoring.simulation import Degradation
from vble_rt.variational.method import Method
from vble_rt.variational.step import step

DPIR = "DPIR's eight DRUNet passes"
SHAKE = "motion:37,45"  # a 27×27 kernel
DEBLUR = Degradation(SHAKE, noise=2.55)
VBLE_RT = Path(sys.executable).with_name("vble-rt")


def photograph(rows, columns):
    tiled = np.pad(data.astronaut()[::2, ::2], [(0, rows), (0, columns), (0, 0)], "symmetric")
    return tiled[:rows, :columns]


def restoration(restorer, problem, clean, **options):
    is_estimated = isinstance(problem.noise, str) and problem.noise == "auto"
    simulated = Degradation(noise=15) if is_estimated else problem
    observed = simulated.observe(clean, np.random.default_rng(0))
    return timed(partial(problem.restore, restorer, observed, **options))


def against_dpir(times, notes=None):
    for name, seconds in times.items():
        note = (notes or {}).get(name, "")
        print(f"  {name:<36}{seconds:7.3f} s{times[DPIR] / seconds:7.1f}×{note}")


def warm(options, folder):
    """Warm 256×256 colour restorations with their standard deviation, through the API"""
    clean = photograph(256, 256)
    problems = {
        "Deblur, 27×27": DEBLUR,
        "Scale 4": Degradation(scale=4),
        "50% missing": Degradation(known=np.random.default_rng(1).random((256, 256)) < 0.5),
        "Denoising, estimated": Degradation(noise="auto"),
    }
    cases = {
        f"{name}{suffix}": (problem, clean, {"effort": effort}, {})
        for suffix, effort in (("", "normal"), (", fast", "fast"))
        for name, problem in problems.items()
    }
    cases |= {
        "Deblur, 27×27, best": (DEBLUR, clean, {"effort": "best"}, {}),
        "Deblur, 27×27, grey": (DEBLUR, clean[..., :1], {}, {}),
        "Deblur, 27×27, in torch": (DEBLUR, clean, {}, {"backend": "torch"}),
        "Deblur, 5×5": (Degradation("disk:2", noise=2.55), clean, {}, {}),
        "Deblur, 61×61": (Degradation("disk:30", noise=2.55), clean, {}, {}),
    }
    work = {DPIR: timed(Dpir())}
    for name, (problem, image, settings, engine) in cases.items():
        restorer = Restorer(device="cpu", threads=options.threads, **engine)
        work[name] = restoration(restorer, problem, image, **settings)
    against_dpir(medians(work, options.rounds))


def cold(options, folder):
    """The whole command, cold: a 27×27 deblur of a colour PNG, with estimated noise and --std"""
    commands = {f"{side}×{side}": deblur_command(side, side, options, folder) for side in (64, 256)}
    helps = {
        "vble-rt --help": Command(VBLE_RT, "--help"),
        'python -c "import numpy"': Command(sys.executable, "-c", "import numpy"),
    }
    times = medians({DPIR: timed(Dpir()), **commands, **helps}, options.rounds)
    ours, numpy = (times.pop(name) for name in helps)
    against_dpir(times, {name: f"{one.megabytes:6.0f} MB" for name, one in commands.items()})
    print(f"  vble-rt --help takes {ours:.3f} s, {ours / numpy:.2f}× the time of importing NumPy")


def deblur_command(rows, columns, options, folder):
    source, output = folder / f"{rows}.png", folder / "out.png"
    observed = DEBLUR.observe(photograph(rows, columns), np.random.default_rng(0))
    Image.fromarray(np.rint(observed).clip(0, 255).astype(np.uint8)).save(source, compress_level=1)
    flags = "--blur", SHAKE, "--std", folder / "std.npy", "--threads", options.threads, "--force"
    return Command(VBLE_RT, "restore", source, "-o", output, "--device=cpu", *flags)


def sizes(options, folder):
    """A 27×27 deblur at each size: seconds for each megapixel, and over the warm 256×256's"""
    restorer = Restorer(device="cpu", threads=options.threads)
    usual = {"": restoration(restorer, DEBLUR, photograph(256, 256))}
    for rows, columns in (64, 64), (256, 256), (960, 1280), (3000, 4000):
        megapixels = rows * columns / 1e6
        command = deblur_command(rows, columns, options, folder)
        work = {"API": restoration(restorer, DEBLUR, photograph(rows, columns)), "command": command}
        for name, item in work.items():
            before = medians(usual, options.rounds)[""]
            small = megapixels < 1
            seconds = medians({name: item}, options.rounds if small else 1, small)[name]
            yardstick = (before + medians(usual, options.rounds)[""]) / 2 / (256**2 / 1e6)
            pace, memory = seconds / megapixels, f"{command.megabytes:6.0f} MB" * (item is command)
            title = f"{columns}×{rows}, {name}"
            print(f"  {title:<22}{seconds:8.3f} s{pace:7.2f} s/MP{pace / yardstick:6.2f}×{memory}")


def changes(options, folder):
    """A 27×27 deblur near 256×256, when something has changed since the last one"""
    restorer = Restorer(device="cpu", threads=options.threads)
    rng, serial = np.random.default_rng(0), itertools.count(1)
    observed = DEBLUR.observe(photograph(400, 400), rng)

    def restore(rows=256, columns=256, blur=SHAKE, known=None, using=restorer):
        using.restore(observed[:rows, :columns], blur, known=known, noise=2.55)

    def resized():
        index = next(serial) % 7 - 3
        restore(256 + 8 * index, 256 - 8 * index)

    work = {
        "Nothing": restore,
        "The mask": lambda: restore(known=rng.random((256, 256)) < 0.99),
        "The kernel": lambda: restore(blur=blur_kernel(SHAKE) * rng.uniform(0.9, 1, (27, 27))),
        "The size": resized,
        "A new Restorer": lambda: restore(using=Restorer(device="cpu", threads=options.threads)),
    }
    for name, seconds in medians({n: timed(item) for n, item in work.items()}, 6).items():
        print(f"  {name:<22}{seconds:8.3f} s")


def exported(options, folder):
    """The paper's step for a 256×256 circular deblur, on CompressAI's models of quality 1"""
    problem, clean = Degradation(SHAKE, noise=2.55, boundary="wrap"), photograph(256, 256)
    observed = torch.tensor(clean).permute(2, 0, 1)[None].contiguous() / 255
    kernel, steps = torch.tensor(blur_kernel(SHAKE)).float(), 5
    for name, width in ("mbt2018", 192), ("cheng2020-attn", 128):
        codec = build(name, width)
        export_model(name, codec, folder / "prior.onnx")
        restorer = Restorer(folder / "prior.onnx", "cpu", threads=options.threads)
        peers = {
            "PyTorch, eager": {},
            "PyTorch, channels last": {"layout": torch.channels_last},
            "PyTorch, compiled": {"compiled": True},
        }
        loops = {
            n: TorchVble(copy.deepcopy(codec), observed, kernel, **s) for n, s in peers.items()
        }
        work = {
            title: timed(lambda loop=loop: [loop() for _ in range(steps)])
            for title, loop in loops.items()
        }
        paper = Method(family="uniform")
        graph = step(restorer.prior, Operator.of(SHAKE, 1, "wrap"), paper, [(1, width, 16, 16)])
        work["vble-rt"] = timed(looped(graph, steps, options))
        work["whole"] = restoration(restorer, problem, clean)
        times = medians(work, options.rounds)
        whole = times.pop("whole")
        for title, seconds in times.items():
            ratio = seconds / times["vble-rt"]
            print(f"  {name:<16}{title:<24}{seconds / steps * 1e3:7.1f} ms{ratio:6.2f}×")
        gain = times["PyTorch, eager"] / steps * 1000 / whole
        print(f"  {name:<16}A whole restoration: {whole:.2f} s, {gain:.0f}× under 1000 eager steps")


def looped(graph, steps, options):
    """Steps from a state of plausible size, as denormal numbers would cost extra."""
    program = Backend(threads=options.threads).compile(graph)
    rng, shape = np.random.default_rng(0), graph["next_mean"].shape
    state = {name.removeprefix("next_"): rng.random(shape) for name in graph}
    image = rng.random((1, 3, 256, 256))
    fixed = {"observed": image, "precision": image * 1e4, "prior_weight": 1, "rate": 30}
    fixed["epsilon"] = rng.random(shape) - 0.5
    return lambda: program.loop(state, fixed, Method().adam.schedule(steps))


def peak(options, folder):
    """The bundled prior's denoising step, beside a chain of large convolutions"""
    prior, steps = Restorer().prior, 10
    latent = prior.encode(placeholder("image", (1, 3, 256, 256)), placeholder("rate"))["mean"]
    graph = step(prior, Operator.of(), Method(), [latent.shape])
    chain = placeholder("features", (1, 128, 64, 64))
    for _ in range(20):
        chain = apply("Conv", chain, np.full((128, 128, 3, 3), 1 / 1152), pads=[1] * 4)
    convolutions = Backend(threads=options.threads).compile({"chain": chain})
    features = {"features": np.ones(chain.shape)}
    work = {"step": looped(graph, steps, options), "peak": partial(convolutions.run, features)}
    times = medians({name: timed(item) for name, item in work.items()}, options.rounds)
    ours, best = gigaflop(graph.values()) * steps / times["step"], gigaflop([chain]) / times["peak"]
    milliseconds = times["step"] / steps * 1e3
    print(f"  {milliseconds:.1f} ms, {ours:.0f} of {best:.0f} GFLOP/s: {ours / best:.0%}")


def gigaflop(values):
    convs = [node for node in nodes_behind(values) if node.operator == "Conv"]
    return sum(2e-9 * math.prod((*n.outputs[0].shape, *n.input(1).shape[1:])) for n in convs)


PARTS = {part.__name__: part for part in (warm, cold, sizes, changes, exported, peak)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            print(PARTS[name].__doc__, flush=True)
            PARTS[name](options, Path(folder))


if __name__ == "__main__":
    main()
