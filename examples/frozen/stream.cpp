// As stream.py, in C++. With ONNX Runtime's headers and library under $ORT:
//
//   g++ -std=c++17 -O2 stream.cpp -o stream -I$ORT/include/onnxruntime/core/session \
//       -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

int main(int count, char** arguments) try {
  if (count != 2) {
    std::fputs("usage: stream FROZEN.onnx < frames > frames\n", stderr);
    return 2;
  }
  Ort::Env environment;
  Ort::Session session(environment, arguments[1], Ort::SessionOptions());
  const auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  const size_t channels = shape[1], pixels = shape[2] * shape[3];
  Ort::AllocatorWithDefaultOptions allocator;
  auto observed = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  const char *inputs[] = {"observed"}, *outputs[] = {"image", "std"};

  std::vector<unsigned char> frame(channels * pixels), restored;
  while (std::fread(frame.data(), frame.size(), 1, stdin) == 1) {
    float* planes = observed.GetTensorMutableData<float>();
    for (size_t i = 0; i < frame.size(); ++i)
      planes[i % channels * pixels + i / channels] = frame[i];

    const auto found = session.Run(Ort::RunOptions(), inputs, &observed, 1, outputs, 2);
    const float* image = found[0].GetTensorData<float>();
    const float* deviation = found[1].GetTensorData<float>();
    const size_t size = found[0].GetTensorTypeAndShapeInfo().GetElementCount();
    restored.resize(size);
    for (size_t i = 0; i < size; ++i) {
      const float value = image[i % channels * (size / channels) + i / channels];
      restored[i] = std::lround(std::clamp(value, 0.0f, 255.0f));
    }
    std::fwrite(restored.data(), size, 1, stdout);
    std::fprintf(stderr, "mean std %.3f\n", std::accumulate(deviation, deviation + size, 0.0) / size);
  }
} catch (const Ort::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
