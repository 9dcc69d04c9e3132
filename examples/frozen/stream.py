"""Restore a stream of raw 8-bit frames with a frozen file. Needs only onnxruntime and NumPy.

ffmpeg -i in.mp4 -f rawvideo -pix_fmt rgb24 - | python stream.py lens.onnx > out.rgb
"""

import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
_, channels, rows, columns = session.get_inputs()[0].shape
while frame := sys.stdin.buffer.read(rows * columns * channels):
    pixels = np.frombuffer(frame, np.uint8).reshape(1, rows, columns, channels)
    observed = pixels.transpose(0, 3, 1, 2).astype(np.float32)
    image, std = session.run(["image", "std"], {"observed": observed})
    sys.stdout.buffer.write(image.transpose(0, 2, 3, 1).round().clip(0, 255).astype("u1").tobytes())
    print(f"mean std {std.mean():.3f}", file=sys.stderr)
