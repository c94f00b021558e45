#include "serving/http/json_reply.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <string>

#include "serving/http/failure.hpp"

namespace hpinfer::serving::http {
namespace {

const Json none;
constexpr double huge = 1e300;

/// `text` without the words that JSON lacks. Empty if it is deep or wide enough to stall the client.
std::string standard_json(std::string_view text) {
  constexpr std::size_t most_depth = 32;
  constexpr int most_members = 4096;
  std::string standard;
  std::vector<int> members{0};  // by depth
  bool in_string = false;
  std::size_t copied = 0;
  for (std::size_t place = 0; place < text.size(); ++place) {
    const char letter = text[place];
    if (letter == '"') in_string = !in_string;
    if (letter == '\\') ++place;
    if (in_string) continue;
    if (letter == '[' || letter == '{') members.push_back(0);
    if (letter == ']' || letter == '}') members.pop_back();
    if (members.empty() || members.size() > most_depth + 1) return {};
    if (letter == ':') ++members.back();
    if (members.back() > most_members) return {};
    if (letter != 'N' && letter != 'I') continue;
    const std::string_view word = letter == 'N' ? "NaN" : "Infinity";
    if (!text.substr(place).starts_with(word)) return {};
    standard.append(text.substr(copied, place - copied))
        .append(letter == 'N' ? "null" : fmt::to_string(huge));
    copied = place + word.size();
    place = copied - 1;
  }
  return standard.append(text.substr(copied));
}

}  // namespace

Json parse_json(std::string_view text) {
  Json json = Json::parse(standard_json(text), nullptr, false);
  if (json.is_discarded()) json = nullptr;
  return json;
}

Json parse_reply(std::string_view text) {
  Json reply = parse_json(text);
  if (!reply.is_object()) throw malformed("not a JSON object: " + std::string(text));
  if (!member(reply, "error").is_null() || text_of(member(reply, "object")) == "error")
    throw Failure("error-after-200", std::string(text));
  return reply;
}

const Json& member(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found != object.end() ? *found : none;
}

std::span<const Json::object_t::value_type> members_of(const Json& object) {
  if (!object.is_object()) return {};
  return object.get_ref<const Json::object_t&>();
}

std::span<const Json> items_of(const Json& list) {
  if (!list.is_array()) return {};
  return list.get_ref<const Json::array_t&>();
}

const Json& first_of(const Json& list) { return items_of(list).empty() ? none : items_of(list).front(); }

std::string_view text_of(const Json& value) { return value.is_string() ? value.get<std::string_view>() : ""; }

std::optional<double> number_of(const Json& value) {
  if (!value.is_number() || std::abs(value.get<double>()) >= huge) return std::nullopt;
  return value.get<double>();
}

std::optional<std::int64_t> count_of(const Json& value) {
  if (!value.is_number_integer() || value.get<std::int64_t>() < 0) return std::nullopt;
  return value.get<std::int64_t>();
}

std::size_t flatten(const Json& lists, std::vector<float>& numbers) {
  if (lists.is_array()) {
    std::size_t count = 0;
    for (const Json& item : lists) count += flatten(item, numbers);
    return count;
  }
  if (lists.is_number() || lists.is_boolean()) numbers.push_back(lists.get<float>());
  if (lists.is_null()) numbers.push_back(std::numeric_limits<float>::quiet_NaN());
  return 1;
}

}  // namespace hpinfer::serving::http
