// A workload: its requests, their cost, and the ops that answer them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "load/scenario.hpp"

namespace hpinfer::models {

class Decoder;
struct Graph;

/// Opening a model checks its files but reads no weights. A request is a multiple of 4 bytes long.
class Model {
 public:
  virtual ~Model() = default;
  /// "synthetic", or the folder that the weights come from and what it lacked.
  [[nodiscard]] virtual std::string weights_origin() const = 0;
  [[nodiscard]] virtual std::int64_t parameters() const = 0;
  /// The Server scenario's default bound at p99. For a language model, see `Decoder::bounds`: this is what
  /// those allow a request with the typical output.
  [[nodiscard]] virtual double latency_bound_ms() const = 0;
  [[nodiscard]] virtual std::size_t max_input_bytes() const = 0;
  /// 0 for `delay`, whose answer is only the checksum. For a language model, the checked logits.
  [[nodiscard]] virtual std::size_t output_floats(std::size_t input_bytes) const = 0;
  /// By formula: 2 per multiply-add, and no padding. For a language model, with the typical output.
  [[nodiscard]] virtual double flops(std::size_t input_bytes) const = 0;
  /// Seeded, and the same on every rank.
  [[nodiscard]] virtual std::vector<std::byte> sample(int index) const = 0;
  /// The samples whose answers are compared with the host's. All have one size. None for `delay`.
  [[nodiscard]] virtual std::vector<std::vector<std::byte>> check_samples() const = 0;
  [[nodiscard]] virtual Graph graph() const = 0;
  /// Null unless it is a language model.
  [[nodiscard]] virtual const Decoder* decoder() const { return nullptr; }
};

inline bool is_trained(const Model& model) { return model.weights_origin() != "synthetic"; }

/// The model's own for the Server scenario; empty if it has none of that kind.
std::optional<load::Bounds> server_bounds(const Model& model, records::Bounds kind);

struct BuiltinModel {
  std::string name;
  std::string description;
};
std::vector<BuiltinModel> builtin_models();
bool is_builtin(const std::string& name);

/// `settings.model` is a built-in name, a Hugging Face folder or a cached model ID. Throws InputError.
std::unique_ptr<Model> open_model(const TestSettings& settings);

/// The config and any weights that are read of a model that is not built in. Throws InputError.
std::vector<std::filesystem::path> model_files(const TestSettings& settings);

}  // namespace hpinfer::models
