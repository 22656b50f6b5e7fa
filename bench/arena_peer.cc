// The fastest general way to canonicalize a graph: C++ protobuf with an arena, and a hash map in front of
// TensorFlow's own parser of names.
//
// Usage: arena_peer binary|text INPUT [OUTPUT]. It prints the seconds that the best of a few rounds took.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <unordered_map>

#include "google/protobuf/arena.h"
#include "google/protobuf/text_format.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/util/device_name_utils.h"

namespace {

using google::protobuf::Arena;
using google::protobuf::TextFormat;
using tensorflow::DeviceNameUtils;

bool Canonicalize(const std::string& input, bool is_text, std::string* output) {
  google::protobuf::ArenaOptions options;
  options.start_block_size = 1 << 20;
  options.max_block_size = 16 << 20;
  Arena arena(options);
  auto* graph = Arena::Create<tensorflow::GraphDef>(&arena);
  if (!(is_text ? TextFormat::ParseFromString(input, graph) : graph->ParseFromString(input))) return false;
  std::unordered_map<std::string, std::string> canonical;
  for (auto& node : *graph->mutable_node()) {
    auto [entry, is_new] = canonical.try_emplace(node.device());
    if (is_new) {
      DeviceNameUtils::ParsedName parsed;
      if (!DeviceNameUtils::ParseFullName(node.device(), &parsed)) return false;
      entry->second = DeviceNameUtils::ParsedNameToString(parsed);
    }
    node.set_device(entry->second);
  }
  return is_text ? TextFormat::PrintToString(*graph, output) : graph->SerializeToString(output);
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return 2;
  std::stringstream file;
  file << std::ifstream(arguments[2], std::ios::binary).rdbuf();
  const std::string input = file.str();
  double best = 1e9;
  // The second round has a warm allocator, as devspec has in its own rounds.
  for (int round = 0; round < 2; ++round) {
    std::string output;
    const auto start = std::chrono::steady_clock::now();
    if (!Canonicalize(input, std::string(arguments[1]) == "text", &output)) return 1;
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (count > 3) std::ofstream(arguments[3], std::ios::binary) << output;
  }
  std::printf("%.9f\n", best);
}
