"""The command's verbs and their arguments."""

import argparse
import re
from pathlib import Path

_ARCHITECTURES = (
    "bmshj2018-factorized, bmshj2018-factorized-relu, bmshj2018-hyperprior, mbt2018-mean, mbt2018, "
    "cheng2020-anchor, cheng2020-attn, vae-v1, vae-v2 or vble-lapped"
)


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, as that takes longer than parsing."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"vble-rt {version('vble-rt')}")
        parser.exit()


_BLUR_OF_RESTORE = (
    "; auto estimates it; a stack with a PSF file of several planes, or with "
    "gaussian:SIGMA_Z,SIGMA_XY, is restored as a volume"
)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vble-rt", description="Image restoration with error bars."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")

    def verb(name: str, summary: str, output: str | None = None) -> argparse.ArgumentParser:
        command = verbs.add_parser(name, help=summary, description=summary)
        if output:
            # As typed where it may be a folder, because a Path forgets a final slash.
            kind = str if name == "restore" else Path
            command.add_argument("-o", "--output", type=kind, required=True, help=output)
            command.add_argument("--force", action="store_true", help="replace existing outputs")
        return command

    restore = verb(
        "restore",
        "deblur, denoise, enlarge or fill in images",
        "a file, or a folder: for several inputs, or with a final slash",
    )
    restore.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="files, or folders (without their subfolders)",
    )
    _add_problem(restore, "auto")
    _add_solver(restore)
    restore.add_argument(
        "--response",
        choices=("auto", "linear", "srgb"),
        help="how the values follow the blurred light (default: auto, told from a photograph)",
    )
    restore.add_argument(
        "--bands", action="store_true", help="restore three channels one by one, not as RGB"
    )
    restore.add_argument(
        "--planes",
        action="store_true",
        help="take a PSF file of several planes as one kernel for each page, not as a 3-D PSF",
    )
    restore.add_argument(
        "--keep-missing",
        action="store_true",
        help="leave nodata and NaN pixels as they are, instead of filling them in",
    )
    extras = restore.add_argument_group(
        "more outputs",
        "With several inputs, each file name gets its input's name in front, and one without "
        "a folder goes into OUTPUT.",
    )
    extras.add_argument("--std", type=Path, metavar="FILE", help="standard deviation: .npy or .tif")
    extras.add_argument(
        "--samples", type=int, default=0, metavar="N", help="samples, beside OUTPUT"
    )
    extras.add_argument(
        "--figure",
        type=Path,
        metavar="FILE",
        help="input, result and uncertainty; of the first page, with bands other than RGB averaged",
    )
    extras.add_argument(
        "--save-kernel",
        type=Path,
        metavar="FILE",
        help="the kernel used, which --blur takes back; of the first page: .npy, .tif or .png",
    )
    extras.add_argument("--report", type=Path, metavar="FILE", help="noise, steps and fit, as JSON")
    extras.add_argument(
        "--regions",
        type=Path,
        metavar="LABELS",
        help="an image that numbers regions from 1; adds each one's sum and its standard "
        "deviation to the report",
    )

    freeze = verb("freeze", "write a whole restoration as one ONNX file", "the frozen .onnx file")
    freeze.add_argument(
        "--shape",
        type=_shape,
        required=True,
        metavar="HxW[xC]",
        help="of the observation: 480x640x3 for a colour frame 640 wide",
    )
    _add_problem(freeze, "auto")
    _add_solver(freeze, optional_head=False)
    _add_data_range(freeze, "0 255")
    freeze.add_argument(
        "--response",
        choices=("linear", "srgb"),
        help="how the values follow the blurred light (default: linear)",
    )
    freeze.add_argument("--bands", action="store_true", help="three channels are not RGB")

    degrade = verb("degrade", "make a test case from a clean image", "the degraded image")
    degrade.add_argument("input", type=Path, metavar="INPUT")
    _add_problem(degrade, "0")

    evaluate = verb("evaluate", "score restorations against a folder of clean images")
    evaluate.add_argument("folder", type=Path, metavar="FOLDER")
    inputs = evaluate.add_mutually_exclusive_group()
    inputs.add_argument(
        "--observed",
        type=Path,
        metavar="FOLDER",
        help="restore these real captures, named as their references; --noise defaults to auto",
    )
    inputs.add_argument(
        "--jpeg",
        type=int,
        metavar="QUALITY",
        help="save each degraded image as a JPEG, and restore it with the noise estimated",
    )
    inputs.add_argument(
        "--paper",
        type=Path,
        metavar="KERNELS",
        help="run the VBLE paper's nine problems, given the folder with its kernels and mask",
    )
    evaluate.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")
    evaluate.add_argument(
        "--sums",
        action="store_true",
        help="add the coverage of sums over squares, which takes several times as long",
    )
    evaluate.add_argument("--lpips", action="store_true", help="add LPIPS: needs the [lpips] extra")
    evaluate.add_argument("--force", action="store_true", help="replace an existing JSON file")
    _add_problem(evaluate, "0")
    evaluate.set_defaults(noise=None)
    _add_solver(evaluate)

    calibrate = verb(
        "calibrate", "fit a prior's settings and error bars to your images", "the new prior file"
    )
    calibrate.add_argument("folder", type=Path, metavar="FOLDER", help="a few clean images")
    _add_problem(calibrate, "0")
    _add_solver(calibrate, optional_head=False)

    train = verb("train", "train a prior on a folder of clean images", "the prior file")
    train.add_argument("folder", type=Path, metavar="FOLDER")
    train.add_argument(
        "--architecture",
        default="vble-lapped",
        metavar="NAME",
        help=f"{_ARCHITECTURES} (the default)",
    )
    train.add_argument(
        "--steps",
        type=int,
        metavar="N",
        help="of the autoencoder (default: 30000, or 0 with --from; 100000 or 10000 for the other "
        "architectures)",
    )
    train.add_argument(
        "--estimator-steps",
        type=int,
        metavar="N",
        help="of a noise estimator of the prior's own (default: 0; the bundled one serves)",
    )
    train.add_argument(
        "--head-steps",
        type=int,
        metavar="N",
        help="of vble-lapped's finishing head (default: 25000, or 1000 with --from)",
    )
    train.add_argument("--width", type=int, metavar="N", help="of a codec or VAE (default: 192)")
    train.add_argument(
        "--alpha", type=float, help="a codec's weight on distortion (default: 0.0483)"
    )
    train.add_argument(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="saved every minute, and resumed if it exists (default: OUTPUT with the suffix .pt)",
    )
    starts = train.add_mutually_exclusive_group()
    starts.add_argument(
        "--from",
        dest="start",
        metavar="FILE",
        help='fine-tune this: for vble-lapped a prior file or "default", else a checkpoint',
    )
    starts.add_argument("--quality", type=int, metavar="Q", help="fine-tune CompressAI's weights")
    train.add_argument("--seed", type=int, default=0, metavar="N")
    train.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    train.add_argument("--threads", type=int, metavar="N", help="default: all cores")

    export = verb("export", "turn a PyTorch checkpoint into a prior file", "the prior file")
    export.add_argument("architecture", metavar="ARCHITECTURE", help=_ARCHITECTURES)
    sources = export.add_mutually_exclusive_group(required=True)
    sources.add_argument("--checkpoint", type=Path, metavar="FILE", help="your own weights")
    sources.add_argument("--quality", type=int, metavar="Q", help="download CompressAI's: 1 to 8")
    export.add_argument("--key", metavar="NAME", help="which model, of a checkpoint with several")

    _add_model(verb("info", "show a prior's manifest, and which devices work"))

    bench = verb("bench", "time a device, and check its results against the CPU's")
    bench.add_argument("--size", type=int, default=256, metavar="N", help="default: 256")
    bench.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    _add_engine(bench)
    return parser


def _add_problem(command: argparse.ArgumentParser, noise: str) -> None:
    group = command.add_argument_group("the problem")
    group.add_argument(
        "--blur",
        metavar="FILE|SPEC",
        help="a kernel file, gaussian:SIGMA, disk:RADIUS or motion:LENGTH,ANGLE; SPEC/SPEC/SPEC "
        "or a file of several kernels gives each channel its own"
        + (_BLUR_OF_RESTORE if command.prog.endswith("restore") else ""),
    )
    group.add_argument("--scale", type=int, default=1, metavar="N", help="the reduction factor")
    group.add_argument(
        "--reduction",
        choices=("bicubic", "area", "decimate"),
        default="bicubic",
        help="how the image was made smaller; area is a sensor's binning (default: bicubic)",
    )
    masks = group.add_mutually_exclusive_group()
    masks.add_argument("--missing", type=Path, metavar="MASK", help="white where pixels are lost")
    masks.add_argument("--known", type=Path, metavar="MASK", help="white where pixels are good")
    group.add_argument(
        "--noise",
        default=noise,
        metavar="SIGMA",
        help="standard deviation in the file's own units; A/B/C for each channel; a file with one "
        "for each pixel; or poisson:GAIN[,READ[,BLACK]] for shot noise"
        + ("; auto and poisson estimate it" if noise == "auto" else "")
        + f" (default: {noise})",
    )
    group.add_argument(
        "--boundary",
        choices=("unknown", "wrap", "reflect"),
        default="unknown",
        help="what lies past the frame (default: unknown, as in real images)",
    )
    group.add_argument("--channel-axis", type=int, metavar="AXIS", help="for a 3-D .npy array")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_solver(command: argparse.ArgumentParser, optional_head: bool = True) -> None:
    group = command.add_argument_group("the solver")
    _add_engine(group)
    group.add_argument("--steps", type=int, metavar="N", help="run exactly this many steps")
    command.set_defaults(finish=True)
    if optional_head:
        group.add_argument(
            "--no-finish",
            dest="finish",
            action="store_false",
            help="skip the finishing head: plain VBLE, whose error bars are too narrow",
        )
        _add_methods(command)


def _add_engine(group: argparse._ActionsContainer) -> None:
    group.add_argument("--effort", choices=("fast", "normal", "best"), default="normal")
    _add_model(group)
    group.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--backend", default="onnxruntime", help="onnxruntime (default) or torch")
    group.add_argument("--threads", type=int, metavar="N", help="default: all cores")
    group.add_argument(
        "--precision",
        choices=("auto", "int8", "float32"),
        default="auto",
        help="auto (the default) takes int8 where it is safe and faster",
    )


def _add_model(group: argparse._ActionsContainer) -> None:
    group.add_argument("--model", type=Path, metavar="PRIOR.onnx", help="default: the bundled one")


def _add_methods(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the paper's variants")
    group.add_argument(
        "--method",
        choices=("vble", "joint", "map-z"),
        help="joint fits the hyperlatent too; map-z fits no widths (default: vble)",
    )
    group.add_argument("--family", choices=("gaussian", "uniform"), help="of the posterior")
    group.add_argument(
        "--estimate",
        choices=("mmse-x", "mmse-z"),
        help="the mean of decoded draws (the default), or the decoded mean",
    )
    group.add_argument(
        "--preset", choices=("paper",), help="the paper's family, Adam at 0.1 and 1000 steps"
    )
    group.add_argument(
        "--prior-weight", type=float, metavar="LAMBDA", help="with --preset, as the paper gives it"
    )
    _add_data_range(group, "the data's own")


def _add_data_range(group: argparse._ActionsContainer, default: str) -> None:
    group.add_argument(
        "--data-range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help=f"default: {default}",
    )


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,9}([x×]\d{1,9}){1,2}", text):
        raise argparse.ArgumentTypeError(f"give ROWSxCOLUMNS[xCHANNELS], not {text!r}")
    return tuple(map(int, re.split("[x×]", text)))
