// The fastest native peer: DeviceNameUtils from the library in the tensorflow-cpu wheel.
// Usage: peer time|print FILE, where FILE has one name a line.
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "xla/tsl/util/device_name_utils.h"

static std::string Canonical(const std::string& name) {
  tsl::DeviceNameUtils::ParsedName parsed;
  tsl::DeviceNameUtils::ParseFullName(name, &parsed);
  return tsl::DeviceNameUtils::ParsedNameToString(parsed);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::vector<std::string> names;
  std::ifstream file(argv[2]);
  for (std::string line; std::getline(file, line);) names.push_back(line);
  if (std::string(argv[1]) == "print") {
    for (const auto& name : names) std::cout << Canonical(name) << "\n";
    return 0;
  }
  // Results are dropped at once, which favours the peer: it never stores a column.
  volatile size_t bytes = 0;
  auto start = std::chrono::steady_clock::now();
  for (const auto& name : names) bytes = bytes + Canonical(name).size();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << "\n";
}
