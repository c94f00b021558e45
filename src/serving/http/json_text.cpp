#include "serving/http/json_text.hpp"

#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "serving/http/element_types.hpp"

namespace hpinfer::serving::http {
namespace {

void append_base64(std::string& out, std::string_view bytes) {
  using namespace boost::archive::iterators;
  using Digits = base64_from_binary<transform_width<std::string_view::iterator, 6, 8>>;
  out.append(Digits(bytes.begin()), Digits(bytes.end())).append((3 - bytes.size() % 3) % 3, '=');
}

template <class Type>
Type take(std::string_view& data) {
  Type value{};
  std::memcpy(&value, &data.front(), sizeof value);
  data.remove_prefix(sizeof value);
  return value;
}

void append_next_string(std::string& out, std::string_view& data, Strings strings) {
  const auto length = take<std::uint32_t>(data);
  const std::string_view value = data.substr(0, length);
  data.remove_prefix(length);
  if (strings == Strings::text) {
    out += json_string(value);
    return;
  }
  out += strings == Strings::base64 ? R"(")" : R"({"b64":")";
  append_base64(out, value);
  out += strings == Strings::base64 ? R"(")" : R"("})";
}

template <class Append>
void nest(std::string& out, std::span<const std::int64_t> shape, const Append& append_next) {
  if (shape.empty()) {
    append_next();
    return;
  }
  out += '[';
  for (std::int64_t index = 0; index < shape.front(); ++index) {
    if (index > 0) out += ',';
    nest(out, shape.subspan(1), append_next);
  }
  out += ']';
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void append_json(std::string& out, std::string_view data, Element element,
                 std::span<const std::int64_t> shape, Strings strings) {
  if (element == Element::bytes) {
    nest(out, shape, [&] { append_next_string(out, data, strings); });
  } else if (element == Element::boolean) {
    nest(out, shape, [&] { out += take<std::uint8_t>(data) != 0 ? "true" : "false"; });
  } else if (is_half(element)) {
    std::string wide;
    append_values(wide, Element::fp32, to_floats(data, element));
    append_json(out, wide, Element::fp32, shape, strings);
  } else {
    with_type_of(element, [&]<class Type>(Type) {
      std::array<char, 32> digits{};
      nest(out, shape, [&] {
        const char* const end =
            std::to_chars(digits.data(), digits.data() + digits.size(), take<Type>(data)).ptr;
        out.append(digits.data(), end - digits.data());
      });
    });
  }
}

}  // namespace hpinfer::serving::http
