"""As stream.py, in OpenVINO."""

import sys

import numpy as np
import openvino

# By default OpenVINO takes 16-bit floats where it can, which are too coarse to undo a blur.
model = openvino.compile_model(sys.argv[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
_, channels, rows, columns = model.input("observed").shape
while frame := sys.stdin.buffer.read(rows * columns * channels):
    pixels = np.frombuffer(frame, np.uint8).reshape(1, rows, columns, channels)
    found = model({"observed": pixels.transpose(0, 3, 1, 2).astype(np.float32)})
    image, std = found["image"], found["std"]
    sys.stdout.buffer.write(image.transpose(0, 2, 3, 1).round().clip(0, 255).astype("u1").tobytes())
    print(f"mean std {std.mean():.3f}", file=sys.stderr)
