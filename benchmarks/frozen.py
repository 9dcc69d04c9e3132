"""Frozen files against `restore`, at 640×480: quality, coverage, time and size.

    python benchmarks/frozen.py PHOTOS/ [--threads N] [--precision P] [--python BARE/bin/python]

Each frame is a mosaic of four photographs. The files run in `--python`, which needs only
onnxruntime and NumPy. With one thread, times are the process's CPU time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

PROBLEMS = {
    "deblur": ({"blur": "motion:21,30", "noise": 2.55}, {}),
    "denoise": ({"noise": 15}, {"noise": "auto"}),
}

_RUNNER = """
import sys, time
import numpy as np, onnxruntime
path, frames, threads, clock = sys.argv[1:]
clock, options = getattr(time, clock), onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
started = clock()
session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
times, results = [clock() - started], []
for frame in np.load(frames):
    started = clock()
    results.append(session.run(None, {"observed": frame.transpose(2, 0, 1)[None]}))
    times.append(clock() - started)
np.save(frames, np.moveaxis(np.array(results)[:, :, 0], 2, -1))
print(times[0], min(times[1:]))
"""


def mosaics(folder, count):
    photos = (np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.iterdir()))
    crops = (photo[:240, :320] for photo in photos if min(photo.shape[:2]) >= 320)
    return [
        np.vstack([np.hstack([next(crops), next(crops)]) for _ in range(2)]) for _ in range(count)
    ]


def scores(truths, results):
    errors = [image - truth for truth, (image, _) in zip(truths, results, strict=True)]
    decibels = np.mean([10 * np.log10(255**2 / np.mean(error**2)) for error in errors])
    coverage = np.mean(np.abs(errors) < 1.645 * np.array([std for _, std in results]))
    return f"{decibels:.2f} dB, {coverage:.0%} coverage"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    clock = time.process_time if options.threads == 1 else time.perf_counter
    restorer = Restorer(device="cpu", threads=options.threads, precision=options.precision)
    truths, rng = mosaics(options.folder, options.frames), np.random.default_rng(0)
    for name, (problem, stated) in PROBLEMS.items():
        frames = np.float32([Degradation(**problem).observe(truth, rng) for truth in truths])
        arguments = {**problem, **stated, "effort": options.effort}
        for data_range in None, (0, 255):
            results, times = [], []
            for frame in frames:
                started = clock()
                result = restorer.restore(frame, data_range=data_range, **arguments)
                times.append(clock() - started)
                results.append((result.image, result.std))
            print(f"{name}, restore, {data_range=}: {scores(truths, results)}, {min(times):.2f} s")

        with tempfile.TemporaryDirectory() as folder:
            path, stored = Path(folder, "frozen.onnx"), Path(folder, "frames.npy")
            started = clock()
            restorer.freeze(path, frames.shape[1:], **arguments)
            freezing = clock() - started
            np.save(stored, frames)
            line = [options.python, "-c", _RUNNER, path, stored, options.threads, clock.__name__]
            loading, seconds = map(float, subprocess.check_output(list(map(str, line))).split())
            print(
                f"{name}, frozen: {scores(truths, np.load(stored))}, {seconds:.2f} s; "
                f"{path.stat().st_size / 1e6:.0f} MB, made in {freezing:.1f} s, "
                f"loaded in {loading:.1f} s"
            )


if __name__ == "__main__":
    main()
