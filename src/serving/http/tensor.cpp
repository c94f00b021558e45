#include "serving/http/tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "kernels/conversion.hpp"
#include "records/errors.hpp"
#include "records/text.hpp"
#include "serving/http/element_types.hpp"

namespace hpinfer::serving::http {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors travel as they lie in memory");

constexpr auto names =
    std::to_array<std::string_view>({"BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32",
                                     "INT64", "FP16", "BF16", "FP32", "FP64", "BYTES"});

kernels::DataType half_type(Element element) {
  return element == Element::fp16 ? kernels::DataType::fp16 : kernels::DataType::bf16;
}

TensorSpec parse_spec(std::string_view text) {
  const auto refuse = [&] {
    return InputError(fmt::format(
        "expected NAME:TYPE:SHAPE, as in image:FP32:-1x3x224x224, where -1 is any size; the types are {}",
        fmt::join(names, ", ")));
  };
  // From the right, since TensorFlow's names may hold colons.
  const std::vector<std::string_view> parts = records::split(text, ':');
  if (parts.size() < 3 || parts.front().empty()) throw refuse();
  const std::string_view type = parts[parts.size() - 2];
  const auto element = element_named(type);
  if (!element) throw refuse();
  TensorSpec spec{std::string(text.substr(0, text.size() - type.size() - parts.back().size() - 2)), *element};
  for (const std::string_view digits : records::split(parts.back(), 'x')) {
    std::int64_t& size = spec.shape.emplace_back();
    const char* const end = digits.data() + digits.size();
    if (std::from_chars(std::to_address(digits.begin()), end, size).ptr != end || size == 0 || size < -1)
      throw refuse();
  }
  return spec;
}

}  // namespace

std::string_view name_of(Element element) { return names.at(static_cast<std::size_t>(element)); }

std::optional<Element> element_named(std::string_view name) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (records::folded(name) == records::folded(names.at(index))) return static_cast<Element>(index);
  }
  return std::nullopt;
}

std::size_t size_of(Element element) {
  if (element == Element::bytes) return 0;
  std::size_t size = 2;
  if (!is_half(element)) with_type_of(element, [&](auto zero) { size = sizeof zero; });
  return size;
}

bool is_real(Element element) { return element >= Element::fp16 && element <= Element::fp64; }

std::vector<TensorSpec> parse_specs(std::string_view text) {
  std::vector<TensorSpec> specs;
  std::ranges::transform(records::split(text, ','), std::back_inserter(specs), parse_spec);
  return specs;
}

std::string describe(std::span<const TensorSpec> specs) {
  std::vector<std::string> texts;
  for (const TensorSpec& spec : specs)
    texts.push_back(fmt::format("{}:{}:{}", spec.name, name_of(spec.element), fmt::join(spec.shape, "x")));
  return fmt::to_string(fmt::join(texts, ","));
}

void append_values(std::string& data, Element element, std::span<const float> values) {
  const std::size_t old_size = data.size();
  data.resize(old_size + values.size() * size_of(element));
  char* out = data.data() + old_size;
  if (is_half(element)) {
    kernels::narrow(values, half_type(element), out);
    return;
  }
  with_type_of(element, [&]<class Type>(Type) {
    for (const float value : values) {
      const auto converted = static_cast<Type>(value);
      std::memcpy(out, &converted, sizeof converted);
      out += sizeof converted;
    }
  });
}

void append_string(std::string& data, std::string_view value) {
  const auto length = std::bit_cast<std::array<char, 4>>(static_cast<std::uint32_t>(value.size()));
  data.append(length.data(), length.size()).append(value);
}

std::vector<float> to_floats(std::string_view data, Element element) {
  std::vector<float> values(data.size() / size_of(element));
  if (is_half(element)) {
    // A reply's tensors lie at any offset.
    std::vector<std::uint16_t> aligned(values.size());
    std::ranges::copy(std::as_bytes(std::span(data)), std::as_writable_bytes(std::span(aligned)).begin());
    kernels::widen(aligned.data(), half_type(element), values);
    return values;
  }
  with_type_of(element, [&](auto stored) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      std::memcpy(&stored, &data[index * sizeof stored], sizeof stored);
      values[index] = static_cast<float>(stored);
    }
  });
  return values;
}

}  // namespace hpinfer::serving::http
