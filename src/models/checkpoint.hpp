// The safetensors files of a Hugging Face folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ops.hpp"
#include "models/mapped_file.hpp"

namespace hpinfer::models {

using Dimensions = std::vector<std::int64_t>;

inline std::int64_t element_count(const Dimensions& dimensions) {
  return std::accumulate(dimensions.begin(), dimensions.end(), std::int64_t{1}, std::multiplies{});
}

struct StoredTensor {
  MappedFile file;
  std::string type;
  Dimensions dimensions;
  std::string_view bytes;
};

/// Whether `folder` has the file that a `Checkpoint` starts from.
bool has_safetensors(const std::filesystem::path& folder);

/// The files that hold its tensors. Throws InputError.
std::set<std::filesystem::path> checkpoint_files(const std::filesystem::path& folder);

class Checkpoint {
 public:
  /// Checks every header against its file. Tensors go by their names without `prefix`, and with "weight"
  /// and "bias" for the older "gamma" and "beta". Throws InputError.
  Checkpoint(const std::filesystem::path& folder, std::string_view prefix);

  [[nodiscard]] std::filesystem::path folder() const { return listing_.parent_path(); }
  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }
  /// The result keeps its file mapped. Throws InputError if the tensor is missing or unlike `dimensions`.
  [[nodiscard]] kernels::Weights read(const std::string& name, const Dimensions& dimensions) const;

 private:
  std::filesystem::path listing_;  ///< the only file, or the index of the shards
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace hpinfer::models
