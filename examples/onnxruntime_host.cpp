// A C++ program that runs a model in ONNX Runtime, on opweave's execution provider.
// usage: onnxruntime_host PROVIDER_LIBRARY MODEL    (a model with one f32 input of a fixed shape)

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: onnxruntime_host PROVIDER_LIBRARY MODEL");
  const std::string name = "OpweaveExecutionProvider";
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  environment.RegisterExecutionProviderLibrary(name.c_str(), arguments[1]);
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [&](Ort::ConstEpDevice device) { return device.EpName() != name; });

  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(
      environment, devices, std::unordered_map<std::string, std::string>{{"threads", "2"}});
  // Without this, ONNX Runtime runs whatever opweave leaves.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session(environment, arguments[2], options);

  const std::vector<std::int64_t> shape =
      session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value x = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::fill_n(x.GetTensorMutableData<float>(), x.GetTensorTypeAndShapeInfo().GetElementCount(), 1);
  const std::string input = session.GetInputNames()[0];
  const std::string output = session.GetOutputNames()[0];
  const char* const inputs = input.c_str();
  const char* const outputs = output.c_str();
  const std::vector<Ort::Value> y = session.Run(Ort::RunOptions(), &inputs, &x, 1, &outputs, 1);
  std::cout << y[0].GetTensorData<float>()[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
