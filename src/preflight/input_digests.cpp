#include "preflight/input_digests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>
#include <string_view>
#include <tuple>

#include "kernels/checksum.hpp"

namespace hpinfer::preflight {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_bytes_read = 1U << 30U;
constexpr std::size_t block_bytes = 256U << 10U;
constexpr int most_images_read = 2048;

class ContentDigest {
 public:
  void add_number(std::uint64_t number) {
    state_ = (state_ ^ number) * kernels::checksum_factor;
    state_ ^= state_ >> 29U;
  }

  void add(std::span<const std::byte> bytes) {
    const std::size_t in_words = bytes.size() / 4 * 4;
    add_number(bytes.size());
    add_number(kernels::checksum(bytes.first(in_words)));
    for (const std::byte rest : bytes.subspan(in_words)) add_number(std::to_integer<std::uint64_t>(rest));
  }

  void add_text(std::string_view text) { add(std::as_bytes(std::span(text))); }
  [[nodiscard]] std::string text() const { return fmt::format("{:016x}", state_); }

 private:
  std::uint64_t state_ = 1;
};

/// 0 for a file that is gone. Whoever uses it says so.
std::size_t size_if_there(const fs::path& file) {
  std::error_code absent;
  const std::size_t size = fs::file_size(file, absent);
  return absent ? 0 : size;
}

}  // namespace

std::string digest_files(const std::vector<fs::path>& files, const std::function<void()>& heartbeat) {
  std::size_t all_bytes = 0;
  for (const fs::path& file : files) all_bytes += size_if_there(file);
  const std::size_t stride = block_bytes * (all_bytes / most_bytes_read + 1);
  ContentDigest digest;
  std::string block(block_bytes, '\0');
  for (const fs::path& file : files) {
    const std::size_t size = size_if_there(file);
    digest.add_number(size);
    std::ifstream stream(file, std::ios::binary);
    for (std::size_t start = 0; start < size; start += stride, heartbeat()) {
      stream.seekg(static_cast<std::streamoff>(start)).read(block.data(), std::ssize(block));
      digest.add_text(std::string_view(block).substr(0, stream.gcount()));
    }
  }
  return digest.text();
}

std::string digest_samples(const models::Dataset& dataset, const std::function<void()>& heartbeat) {
  ContentDigest digest;
  if (const inputs::ImageFolder* images = dataset.images()) {
    for (const std::string& name : images->names) digest.add_text(name);
    std::vector<fs::path> files(std::min(dataset.size(), most_images_read));
    for (int place = 0; place < std::ssize(files); ++place)
      files[place] = images->path / dataset.name(dataset.sample_at(place, most_images_read));
    digest.add_text(digest_files(files, heartbeat));
    return digest.text();
  }
  for (const inputs::TextSample& sample : dataset.lines()->samples) {
    digest.add(std::as_bytes(std::span(sample.tokens)));
    digest.add_text(sample.text);
    if (!sample.messages.empty()) digest.add_text(sample.messages);
    digest.add_number(sample.output_tokens.value_or(0));
    digest.add_number(sample.label ? *sample.label + 1ULL : 0);
    heartbeat();
  }
  return digest.text();
}

std::string digest_labels(const models::Dataset& dataset) {
  ContentDigest digest;
  for (int sample = 0; sample < dataset.size(); ++sample)
    digest.add_number(dataset.label(sample).value_or(0));
  return digest.text();
}

std::vector<records::InputDigest> input_digests(std::span<const ReadyTest> tests) {
  std::vector<records::InputDigest> all;
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  for (const ReadyTest& test : tests) {
    for (const records::InputDigest& input : test->digests) {
      if (seen.emplace(input.kind, input.name, input.digest).second) all.push_back(input);
    }
  }
  return all;
}

std::vector<std::string> digest_lines(std::span<const records::InputDigest> inputs) {
  std::vector<std::string> lines;
  for (const auto& [kind, name, digest] : inputs)
    lines.push_back(
        fmt::format("{} {} with the digest {}", kind, kind == "baseline" ? "file" : name, digest));
  return lines;
}

}  // namespace hpinfer::preflight
