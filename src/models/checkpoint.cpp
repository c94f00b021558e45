#include "models/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "kernels/conversion.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

namespace fs = std::filesystem;
using kernels::DataType;
using nlohmann::json;

constexpr std::string_view single_file = "model.safetensors";
constexpr std::string_view shard_index = "model.safetensors.index.json";
constexpr std::uint64_t max_header_bytes = 100'000'000;  // the format's own limit

bool present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored);
}

fs::path find_listing(const fs::path& folder) {
  if (present(folder / single_file)) return folder / single_file;
  if (present(folder / shard_index)) return folder / shard_index;
  if (present(folder / "pytorch_model.bin") || present(folder / "pytorch_model.bin.index.json")) {
    throw InputError(
        fmt::format("{}: the weights are in pytorch_model.bin, and only safetensors can be read; to convert "
                    "them, load the model with transformers and call save_pretrained",
                    folder.string()));
  }
  throw InputError(fmt::format("{}: it has no {} or {}; --weights seeded runs its config.json without them",
                               folder.string(), single_file, shard_index));
}

std::set<fs::path> list_files(const fs::path& listing) {
  if (listing.filename() == single_file) return {listing};
  const MappedFile index(listing);
  std::set<fs::path> shards;
  try {
    const json contents = json::parse(index.bytes());
    for (const json& shard : contents.at("weight_map"))
      shards.insert(listing.parent_path() / shard.get<std::string>());
  } catch (const json::exception& error) {
    index.reject(fmt::format("not an index of shards ({})", error.what()));
  }
  for (const fs::path& shard : shards) {
    if (!present(shard)) index.reject(fmt::format("the shard {} is missing", shard.filename().string()));
  }
  return shards;
}

[[noreturn]] void reject_truncated(const MappedFile& file, std::string_view part) {
  file.reject(
      fmt::format("the file is truncated: it ends after {} bytes, before the end of {}; download it again",
                  file.bytes().size(), part));
}

/// A file is the length of its header in 8 bytes, that header in JSON, and the data.
std::pair<std::string_view, std::string_view> split_header(const MappedFile& file) {
  std::uint64_t length = 0;
  if (file.bytes().size() <= sizeof length) reject_truncated(file, "its header");
  std::memcpy(&length, file.bytes().data(), sizeof length);
  const std::string_view rest = file.bytes().substr(sizeof length);
  if (length > max_header_bytes || !rest.starts_with('{')) file.reject("not a safetensors file: bad header");
  if (length > rest.size()) reject_truncated(file, "its header");
  return {rest.substr(0, length), rest.substr(length)};
}

std::string plain_name(std::string name, std::string_view prefix) {
  if (name.starts_with(prefix)) name.erase(0, prefix.size());
  if (name.ends_with(".gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
  if (name.ends_with(".beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
  return name;
}

/// The JSON library would turn 0.5, -1 or 1e30 into some integer without a word.
Dimensions sizes_in(const MappedFile& file, const std::string& name, const json& entry, const char* key) {
  const json& list = entry.at(key);
  const auto is_size = [](const json& number) {
    return number.is_number_unsigned() && std::in_range<std::int64_t>(number.get<std::uint64_t>());
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_size))
    file.reject(fmt::format("bad header: the {} of tensor {} must be whole numbers from 0", key, name));
  return list.get<Dimensions>();
}

void reject_overlaps(const MappedFile& file, const std::map<std::string, StoredTensor>& tensors) {
  struct Extent {
    std::string_view name;
    std::string_view bytes;
  };
  std::vector<Extent> extents;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.bytes.empty()) extents.push_back({name, tensor.bytes});
  }
  std::ranges::sort(extents, {}, [](const Extent& extent) { return extent.bytes.begin(); });
  const auto first = std::ranges::adjacent_find(extents, [](const Extent& earlier, const Extent& later) {
    return earlier.bytes.end() > later.bytes.begin();
  });
  if (first != extents.end())
    file.reject(fmt::format("bad header: tensors {} and {} overlap", first->name, std::next(first)->name));
}

std::map<std::string, StoredTensor> list_tensors(const MappedFile& file, std::string_view prefix) try {
  const auto [text, data] = split_header(file);
  const json header = json::parse(text);
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const Dimensions offsets = sizes_in(file, name, entry, "data_offsets");
    if (offsets.size() != 2)
      file.reject(fmt::format("bad header: tensor {} must have two data_offsets", name));
    const std::int64_t begin = offsets.front();
    const std::int64_t end = offsets.back();
    if (begin > end) file.reject(fmt::format("bad header: tensor {} ends before it begins", name));
    if (end > std::ssize(data)) reject_truncated(file, "tensor " + name);
    StoredTensor tensor{file, entry.at("dtype").get<std::string>(), sizes_in(file, name, entry, "shape"),
                        data.substr(begin, end - begin)};
    if (!tensors.emplace(plain_name(name, prefix), std::move(tensor)).second)
      file.reject(fmt::format("it has tensor {} twice, under two spellings", plain_name(name, prefix)));
  }
  reject_overlaps(file, tensors);
  return tensors;
} catch (const json::exception& error) {
  file.reject(fmt::format("bad header ({})", error.what()));
}

DataType type_of(const std::string& name, const StoredTensor& tensor) {
  if (tensor.type == "F32") return DataType::fp32;
  if (tensor.type == "F16") return DataType::fp16;
  if (tensor.type == "BF16") return DataType::bf16;
  tensor.file.reject(fmt::format("tensor {} is {}; F32, F16 and BF16 can be read", name, tensor.type));
}

}  // namespace

bool has_safetensors(const fs::path& folder) {
  return present(folder / single_file) || present(folder / shard_index);
}

std::set<fs::path> checkpoint_files(const fs::path& folder) { return list_files(find_listing(folder)); }

Checkpoint::Checkpoint(const fs::path& folder, std::string_view prefix) : listing_(find_listing(folder)) {
  for (const fs::path& file : list_files(listing_)) tensors_.merge(list_tensors(MappedFile(file), prefix));
}

kernels::Weights Checkpoint::read(const std::string& name, const Dimensions& dimensions) const {
  if (!has(name)) throw InputError(fmt::format("{}: tensor {} is missing", listing_.string(), name));
  const StoredTensor& tensor = tensors_.at(name);
  if (tensor.dimensions != dimensions) {
    tensor.file.reject(fmt::format("tensor {} has shape {}, but config.json implies {}", name,
                                   tensor.dimensions, dimensions));
  }
  const DataType type = type_of(name, tensor);
  const std::int64_t count = element_count(dimensions);
  if (tensor.bytes.size() != count * size_of(type)) {
    tensor.file.reject(fmt::format("bad header: tensor {} has {} bytes, but its shape needs {}", name,
                                   tensor.bytes.size(), count * size_of(type)));
  }
  return {count, [tensor, type](std::int64_t first, std::span<float> out) {
            // A file need not align its tensors; a copy does.
            const std::string_view stored =
                tensor.bytes.substr(first * size_of(type), out.size() * size_of(type));
            const std::vector<char> aligned(stored.begin(), stored.end());
            kernels::widen(aligned.data(), type, out);
          }};
}

}  // namespace hpinfer::models
