#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "fake_nvml.hpp"
#include "telemetry/sysfs.hpp"

/// An empty file tree and a fake NVML, fresh for each test.
class FakeMachine {
 public:
  explicit FakeMachine(const char* nvml = FAKE_NVML) : library_(dlopen(nvml, RTLD_NOW), dlclose) {
    std::string folder = std::filesystem::temp_directory_path() / "hpinfer-machine-XXXXXX";
    if (!library_ || mkdtemp(folder.data()) == nullptr)
      throw std::runtime_error("cannot set up a fake machine");
    sources = {folder, nvml};
    gpu() = {};
  }
  ~FakeMachine() { std::filesystem::remove_all(sources.root); }

  FakeGpu& gpu() { return *static_cast<FakeGpu*>(dlsym(library_.get(), "fake_gpu")); }

  /// In one step, as the kernel's files change.
  void write(const std::string& file, const std::string& line) const {
    std::filesystem::create_directories((sources.root / file).parent_path());
    std::ofstream(sources.root / "draft") << line << '\n';
    std::filesystem::rename(sources.root / "draft", sources.root / file);
  }

  hpinfer::telemetry::Sources sources;

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

/// Sets an environment variable, or with a null value unsets it, for a scope.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    set(value);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { set(before_ ? before_->c_str() : nullptr); }

 private:
  void set(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> before_;
};
