// As stream.py, in onnxruntime-web's WebAssembly: `npm install onnxruntime-web`, then
// `node stream.mjs lens.onnx`. In a page, give `create` a URL and `restore` a canvas's pixels.

import { readFileSync } from "node:fs";
import { InferenceSession, Tensor } from "onnxruntime-web";

/** One frame of 8-bit pixels that are `step` values apart: 3 for RGB, 4 for a canvas. */
async function restore(session, frame, step) {
  const { shape } = session.inputMetadata[0];
  const [channels, pixels] = [shape[1], shape[2] * shape[3]];
  const planes = new Float32Array(channels * pixels).map(
    (_, i) => frame[(i % pixels) * step + Math.floor(i / pixels)],
  );
  const { image, std } = await session.run({ observed: new Tensor(planes, shape) });
  const restoredPixels = image.size / channels;
  const restored = new Uint8ClampedArray(restoredPixels * step).map((_, i) =>
    i % step < channels ? image.data[(i % step) * restoredPixels + Math.floor(i / step)] : 255,
  );
  return { restored, std };
}

const session = await InferenceSession.create(readFileSync(process.argv[2]));
const [, channels, rows, columns] = session.inputMetadata[0].shape;
const [frames, size] = [readFileSync(0), rows * columns * channels];
for (let start = 0; start + size <= frames.length; start += size) {
  const { restored, std } = await restore(session, frames.subarray(start, start + size), channels);
  process.stdout.write(new Uint8Array(restored.buffer));
  console.error(`mean std ${(std.data.reduce((sum, one) => sum + one) / std.size).toFixed(3)}`);
}
