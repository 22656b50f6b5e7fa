// TensorFlow's own sessions, inlining and placer, on devices that are only names. No kernel runs.
// model_oracle.py builds this file and calls it.
//
// Kernels cannot run on such devices, so three things that they do are imitated here: the options with which a
// call that was not inlined places its function, the test that a resource is on the device that uses it, and
// the test that a resource is on the same device in every run.
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tensorflow/core/common_runtime/device_mgr.h"
#include "tensorflow/core/common_runtime/eager/context.h"
#include "tensorflow/core/common_runtime/graph_execution_state.h"
#include "tensorflow/core/common_runtime/input_colocation_exemption_registry.h"
#include "tensorflow/core/common_runtime/optimize_function_graph_utils.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/grappler/optimizers/meta_optimizer.h"
#include "tensorflow/core/public/session_options.h"

namespace tf = tensorflow;

namespace {

using Names = std::vector<std::string>;
using Homes = std::map<int, std::string>;  // The device of each resource among some outputs, by its position.
using Options = tf::FunctionLibraryRuntime::InstantiateOptions;
using Utils = tf::DeviceNameUtils;
// `kind` is "node" with a node and its device, "left" with a call that was not inlined, "home" with the
// position of a result and its device, or "error" with a message.
using OnFact = void (*)(const char* kind, const char* name, const char* device);

class MadeUpDevice : public tf::Device {
 public:
  MadeUpDevice(const tf::DeviceAttributes& attributes, bool is_local)
      : Device(tf::Env::Default(), attributes), is_local_(is_local) {}
  bool IsLocal() const override { return is_local_; }
  absl::Status Sync() override { return absl::OkStatus(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes) override { return tf::cpu_allocator(); }

 private:
  const bool is_local_;
};

// Grappler folds constants on one of the target's CPUs, so these must really work.
class WorkingCpu : public tf::ThreadPoolDevice {
 public:
  WorkingCpu(const std::string& name, bool is_local)
      : ThreadPoolDevice({}, name, tf::Bytes(1 << 28), {}, tf::cpu_allocator()), is_local_(is_local) {}
  bool IsLocal() const override { return is_local_; }

 private:
  const bool is_local_;
};

std::unique_ptr<tf::Device> MakeDevice(const char* name, bool is_local, int incarnation) {
  Utils::ParsedName parsed;
  Utils::ParseFullName(name, &parsed);
  if (parsed.type == "CPU") return std::make_unique<WorkingCpu>(name, is_local);
  tf::DeviceAttributes attributes;
  attributes.set_name(name);
  attributes.set_device_type(parsed.type);
  attributes.set_incarnation(incarnation);
  return std::make_unique<MadeUpDevice>(attributes, is_local);
}

bool IsCompiled(tf::AttrSlice attributes) {
  bool is_compiled = false;
  return tf::TryGetNodeAttr(attributes, "_XlaMustCompile", &is_compiled) && is_compiled;
}

class Oracle {
 public:
  Oracle(const char* const* names, bool soft, bool only_inlines, OnFact on_fact)
      : only_inlines_(only_inlines), on_fact_(on_fact) {
    std::vector<std::unique_ptr<tf::Device>> devices;
    for (auto name = names; *name; ++name) {
      devices.push_back(MakeDevice(*name, Utils::IsSameAddressSpace(*name, names[0]), devices.size() + 1));
      devices_.AddDevice(devices.back().get());
    }
    devices_.set_client_device(devices.front().get());
    options_.config.set_allow_soft_placement(soft);
    options_.config.set_inter_op_parallelism_threads(1);
    ChooseOptimizers(options_.config);
    context_.reset(new tf::EagerContext(options_, tf::ContextDevicePlacementPolicy::DEVICE_PLACEMENT_SILENT,
                                        false, new tf::StaticDeviceMgr(std::move(devices)), true, nullptr));
  }

  void Report(const absl::Status& status) {
    if (!status.ok()) on_fact_("error", std::string(status.message()).c_str(), "");
  }

  absl::Status CreateSession(tf::GraphDef graph) {
    tf::GraphExecutionStateOptions options;
    options.device_set = &devices_;
    options.session_options = &options_;
    TF_RETURN_IF_ERROR(tf::GraphExecutionState::MakeForBaseGraph(std::move(graph), options, &session_));
    ReportNodes(*session_->full_graph(), "");
    return absl::OkStatus();
  }

  absl::Status Run(const tf::BuildGraphOptions& wanted) {
    std::unique_ptr<tf::ClientGraph> run;
    TF_RETURN_IF_ERROR(session_->BuildGraph(wanted, &run));
    ReportNodes(run->graph, "");
    for (const tf::Node* node : run->graph.op_nodes()) {
      if (node->num_inputs() || node->num_outputs() != 1 || node->output_type(0) != tf::DT_RESOURCE) continue;
      const std::string& device = node->assigned_device_name();
      const std::string& first = filled_on_.emplace(node->name(), device).first->second;
      if (first != device) {
        return absl::InternalError(absl::StrCat(node->name(), " is filled on ", first, " but used on ", device));
      }
    }
    Homes results;
    return Follow(run->graph, *run->flib_def, "", {}, results);
  }

  absl::Status MakeVariable(tf::DataType dtype) {
    tf::NodeDef node;
    node.set_op("VarHandleOp");
    (*node.mutable_attr())["dtype"].set_type(dtype);
    tf::Device* device;
    TF_RETURN_IF_ERROR(SelectDevice(node, "", device));
    on_fact_("home", "0", device->name().c_str());
    return absl::OkStatus();
  }

  absl::Status Call(const tf::FunctionDefLibrary& library, const char* name, const char* scope, Names inputs) {
    tf::NodeDef node;
    node.set_op(name);
    tf::Device* caller;
    TF_RETURN_IF_ERROR(SelectDevice(node, scope, caller));
    Options options;
    options.config_proto = options_.config;
    options.config_proto.mutable_graph_options()->mutable_optimizer_options()->set_do_function_inlining(true);
    options.allow_soft_placement = options_.config.allow_soft_placement();
    options.input_devices = std::move(inputs);
    const tf::FunctionLibraryDefinition functions(tf::OpRegistry::Global(), library);
    Homes results;
    TF_RETURN_IF_ERROR(Instantiate(name, functions, options, options.config_proto, caller, "", results));
    for (const auto& [at, device] : results) on_fact_("home", std::to_string(at).c_str(), device.c_str());
    return absl::OkStatus();
  }

 private:
  // With pruning and inlining alone, no node is optimized away, and each keeps its name.
  void ChooseOptimizers(tf::ConfigProto& config) const {
    if (!only_inlines_) return;
    tf::RewriterConfig& rewriter = *config.mutable_graph_options()->mutable_rewrite_options();
    rewriter.add_optimizers("pruning");
    rewriter.add_optimizers("function");
    rewriter.set_meta_optimizer_iterations(tf::RewriterConfig::ONE);
  }

  void ReportNodes(const tf::Graph& graph, const std::string& prefix) const {
    for (const tf::Node* node : graph.op_nodes()) {
      on_fact_("node", (prefix + node->name()).c_str(), node->assigned_device_name().c_str());
    }
  }

  absl::Status SelectDevice(const tf::NodeDef& node, const std::string& scope, tf::Device*& device) const {
    Utils::ParsedName wanted = Utils::AddressSpace(devices_.client_device()->parsed_name());
    if (!scope.empty() && !Utils::ParseFullName(scope, &wanted)) return absl::InternalError("bad scope " + scope);
    return context_->SelectDevice(wanted, node, &device);
  }

  tf::Device* CpuBeside(const tf::Device* device) const {
    std::string name;
    Utils::DeviceNameToCpuDeviceName(device->name(), &name).IgnoreError();
    tf::Device* cpu = devices_.FindDeviceByName(name);
    return cpu ? cpu : devices_.client_device();
  }

  // Traces each resource through a placed graph, and places the functions of the calls that are left in it.
  absl::Status Follow(const tf::Graph& graph, const tf::FunctionLibraryDefinition& library,
                      const std::string& prefix, const Names& arguments, Homes& results) {
    std::vector<tf::Node*> order;
    tf::GetReversePostOrder(graph, &order, tf::NodeComparatorID(),
                            [](const tf::Edge& edge) { return !edge.src()->IsNextIteration(); });
    std::map<const tf::Node*, Homes> homes;
    for (const tf::Node* node : order) {
      if (!node->IsOp()) continue;
      Names inputs(node->num_inputs());
      for (const tf::Edge* edge : node->in_edges()) {
        if (!edge->IsControlEdge() && node->input_type(edge->dst_input()) == tf::DT_RESOURCE) {
          inputs[edge->dst_input()] = homes[edge->src()][edge->src_output()];
        }
      }
      Homes outputs;
      const auto index = [&] { return node->attrs().Find("index")->i(); };
      if (node->IsArg()) {
        if (index() < arguments.size()) outputs[0] = arguments[index()];
      } else if (node->IsRetval()) {
        if (!inputs[0].empty()) results[index()] = inputs[0];
      } else {
        TF_RETURN_IF_ERROR(PassResources(*node, library, prefix + node->name(), inputs, outputs));
      }
      for (int port = 0; port < node->num_outputs(); ++port) {
        if (node->output_type(port) != tf::DT_RESOURCE) continue;
        homes[node][port] = outputs.count(port) ? outputs[port] : node->assigned_device_name();
      }
    }
    return absl::OkStatus();
  }

  // `inputs` has the home of each resource that the node takes, and "" for any other input.
  absl::Status PassResources(const tf::Node& node, const tf::FunctionLibraryDefinition& library,
                             const std::string& path, const Names& inputs, Homes& outputs) {
    const tf::AttrValue* named = node.IsPartitionedCall() ? node.attrs().Find("f") : nullptr;
    const tf::FunctionDef* callee = named ? library.Find(named->func().name()) : nullptr;
    if (callee || node.IsIfNode() || node.IsWhileNode() || node.IsCaseNode()) on_fact_("left", path.c_str(), "");
    if (callee && !IsCompiled(node.attrs()) && !IsCompiled(tf::AttrSlice(&callee->attr()))) {
      return RunCall(node, library, path, inputs, outputs);
    }
    const bool is_exempt = tf::InputColocationExemptionRegistry::Global()->Get().count(node.type_string());
    for (int at = 0; at < inputs.size(); ++at) {
      if (inputs[at].empty()) continue;
      if (node.type_string() == "IdentityN") {
        outputs[at] = inputs[at];
      } else if (node.IsIdentity() || node.IsControlFlow()) {
        for (int port = 0; port < node.num_outputs(); ++port) outputs[port] = inputs[at];
      } else if ((callee || !is_exempt) && inputs[at] != node.assigned_device_name()) {
        return absl::InternalError(
            absl::StrCat(path, " on ", node.assigned_device_name(), " takes a resource on ", inputs[at]));
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunCall(const tf::Node& call, const tf::FunctionLibraryDefinition& library,
                       const std::string& path, const Names& inputs, Homes& outputs) {
    tf::Device* caller = devices_.FindDeviceByName(call.assigned_device_name());
    const auto device_for = [&](tf::DataType dtype) {
      return (tf::MTypeFromDType(dtype) == tf::HOST_MEMORY ? CpuBeside(caller) : caller)->name();
    };
    Options options;
    options.config_proto = options_.config;
    for (int at = 0; at < inputs.size(); ++at) {
      options.input_devices.push_back(inputs[at].empty() ? device_for(call.input_type(at)) : inputs[at]);
    }
    for (tf::DataType dtype : call.output_types()) {
      options.output_devices.push_back(dtype == tf::DT_RESOURCE ? "" : device_for(dtype));
    }
    tf::ConfigProto config;  // Inside such a call, Grappler obeys the call's attribute, and not the session.
    if (const tf::AttrValue* saved = call.attrs().Find("config_proto")) config.ParseFromString(saved->s());
    ChooseOptimizers(config);
    const std::string& name = call.attrs().Find("f")->func().name();
    return Instantiate(name, library, options, config, caller, path + ">", outputs);
  }

  absl::Status Instantiate(const std::string& name, const tf::FunctionLibraryDefinition& library, Options options,
                           const tf::ConfigProto& grappler_config, tf::Device* caller, const std::string& prefix,
                           Homes& results) {
    options.is_multi_device_function = true;
    options.target = caller->name();
    options.optimize_graph_fn = [&](Names returned, Names kept, tf::FunctionLibraryDefinition* functions,
                                    const tf::DeviceSet& devices, tf::Device* cpu,
                                    std::unique_ptr<tf::Graph>* graph) {
      ReportNodes(**graph, prefix);
      TF_RETURN_IF_ERROR(tf::grappler::OptimizeGraph(returned, kept, functions, devices, cpu, grappler_config, name,
                                                     tf::grappler::CreateOptOptionsForEager(), graph));
      if (!prefix.empty()) ReportNodes(**graph, prefix);
      return absl::OkStatus();
    };
    tf::DeviceSet known;  // A worker of a session knows only the devices of its own task.
    for (tf::Device* device : devices_.devices()) {
      if (!session_ || Utils::IsSameAddressSpace(device->name(), caller->name())) known.AddDevice(device);
    }
    known.set_client_device(session_ ? CpuBeside(caller) : devices_.client_device());
    auto placed = tf::OptimizeFunctionGraph(name, tf::AttrSlice(), options, known, &library, {}, CpuBeside(caller),
                                            caller, tf::Env::Default(), tf::OptimizedFunctionGraph::JIT);
    TF_RETURN_IF_ERROR(placed.status());
    return Follow(*placed->function_graph, placed->lib_def, prefix, options.input_devices, results);
  }

  const bool only_inlines_;
  const OnFact on_fact_;
  tf::SessionOptions options_;
  tf::core::RefCountPtr<tf::EagerContext> context_;  // It owns the devices.
  tf::DeviceSet devices_;
  std::unique_ptr<tf::GraphExecutionState> session_;
  std::map<std::string, std::string> filled_on_;
};

}  // namespace

// Each list of names ends with a null. The first device is the client's CPU.
extern "C" {

Oracle* open_oracle(const char* const* devices, bool soft, bool only_inlines, OnFact on_fact) {
  return new Oracle(devices, soft, only_inlines, on_fact);
}

void close_oracle(Oracle* oracle) { delete oracle; }

void create_session(Oracle* oracle, const char* bytes, int size) {
  tf::GraphDef graph;
  graph.ParseFromArray(bytes, size);
  oracle->Report(oracle->CreateSession(std::move(graph)));
}

void run_session(Oracle* oracle, const char* callable_options, int size) {
  tf::BuildGraphOptions wanted;
  wanted.use_function_convention = true;
  wanted.callable_options.ParseFromArray(callable_options, size);
  oracle->Report(oracle->Run(wanted));
}

void make_variable(Oracle* oracle, int dtype) { oracle->Report(oracle->MakeVariable(tf::DataType(dtype))); }

void call_function(Oracle* oracle, const char* bytes, int size, const char* name, const char* scope,
                   const char* const* input_devices) {
  tf::FunctionDefLibrary library;
  library.ParseFromArray(bytes, size);
  Names inputs;
  for (auto device = input_devices; *device; ++device) inputs.push_back(*device);
  oracle->Report(oracle->Call(library, name, scope, inputs));
}
}
