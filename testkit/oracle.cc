// TensorFlow's own Placer, on devices that are only names. oracle.py builds this file and calls it.
#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/input_colocation_exemption_registry.h"
#include "tensorflow/core/common_runtime/placer.h"

namespace tf = tensorflow;

namespace {

using OnName = void (*)(const char* name);
using OnNode = void (*)(const char* node, const char* device);
using OnStage = void (*)(const char* stage, double seconds, const char* error);  // No error is null.

class MadeUpDevice : public tf::Device {
 public:
  MadeUpDevice(const tf::DeviceAttributes& attributes, bool is_local)
      : Device(tf::Env::Default(), attributes), is_local_(is_local) {}
  bool IsLocal() const override { return is_local_; }
  absl::Status Sync() override { return absl::OkStatus(); }

 private:
  const bool is_local_;
};

// The first device is the client, and the devices of its task are the local ones.
struct Target {
  explicit Target(const char* const* names) {
    for (auto name = names; *name; ++name) {
      tf::DeviceNameUtils::ParsedName parsed;
      tf::DeviceNameUtils::ParseFullName(*name, &parsed);
      tf::DeviceAttributes attributes;
      attributes.set_name(*name);
      attributes.set_device_type(parsed.type);
      const bool is_local = tf::DeviceNameUtils::IsSameAddressSpace(*name, names[0]);
      devices.push_back(std::make_unique<MadeUpDevice>(attributes, is_local));
      set.AddDevice(devices.back().get());
    }
    set.set_client_device(devices.front().get());
  }

  std::vector<std::unique_ptr<tf::Device>> devices;
  tf::DeviceSet set;
};

template <typename Work>
bool RunStage(const char* stage, OnStage on_stage, Work work) {
  const std::clock_t start = std::clock();
  const absl::Status status = work();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  on_stage(stage, seconds, status.ok() ? nullptr : std::string(status.message()).c_str());
  return status.ok();
}

}  // namespace

extern "C" void exempt_ops(OnName on_name) {
  for (const auto& op : tf::InputColocationExemptionRegistry::Global()->Get()) on_name(op.c_str());
}

// `devices` ends with a null. A null `function` stands for the top-level graph.
extern "C" void place(const char* data, int size, const char* function, const char* const* devices, bool soft,
                      OnStage on_stage, OnNode on_node) {
  Target target(devices);
  tf::GraphDef definition;
  tf::Graph top(tf::OpRegistry::Global());
  std::unique_ptr<tf::FunctionBody> body;
  auto graph = [&] { return body ? body->graph : &top; };

  auto read = [&] {
    const bool is_read = tf::ParseProtoUnlimited(&definition, data, size);
    return is_read ? absl::OkStatus() : absl::InvalidArgumentError("not a binary GraphDef");
  };
  auto build = [&]() -> absl::Status {
    if (!function) {
      tf::GraphConstructorOptions options;
      options.allow_internal_ops = true;
      return tf::ConvertGraphDefToGraph(options, std::move(definition), &top);
    }
    TF_RETURN_IF_ERROR(top.AddFunctionLibrary(std::move(*definition.mutable_library())));
    const tf::FunctionDef* found = top.flib_def().Find(function);
    if (!found) return absl::NotFoundError(std::string("no function is named ") + function);
    return tf::FunctionDefToBodyHelper(*found, tf::AttrSlice(), &top.flib_def(), &body);
  };
  auto assign = [&] {
    return tf::Placer(graph(), /*function_name=*/"", &top.flib_def(), &target.set,
                      /*default_local_device=*/nullptr, soft, /*log_device_placement=*/false)
        .Run();
  };

  if (RunStage("read", on_stage, read) && RunStage("build", on_stage, build) &&
      RunStage("place", on_stage, assign)) {
    for (const tf::Node* node : graph()->op_nodes()) {
      on_node(node->name().c_str(), node->assigned_device_name().c_str());
    }
  }
}
