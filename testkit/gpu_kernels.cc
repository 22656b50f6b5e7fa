// The placer prefers a device type by the priority of its factory, and tensorflow-cpu has none for a GPU.
#include <memory>
#include <string>
#include <vector>

#include "tensorflow/core/framework/device_factory.h"

namespace tf = tensorflow;

namespace {

constexpr int kGpuPriority = 210;  // as in gpu_device_factory.cc

class NoGpus : public tf::DeviceFactory {
  absl::Status ListPhysicalDevices(std::vector<std::string>*) override { return absl::OkStatus(); }
  absl::Status CreateDevices(const tf::SessionOptions&, const std::string&,
                             std::vector<std::unique_ptr<tf::Device>>*) override {
    return absl::OkStatus();
  }
};

}  // namespace

extern "C" void prefer_gpus() {
  tf::DeviceFactory::Register("GPU", std::make_unique<NoGpus>(), kGpuPriority, /*is_pluggable_device=*/false);
}
