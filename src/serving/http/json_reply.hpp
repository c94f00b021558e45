// Reading the JSON of replies.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace hpinfer::serving::http {

using Json = nlohmann::ordered_json;

/// Null if it is no JSON. Bare NaN, which TensorFlow and Python write, is null, and Infinity a huge number.
Json parse_json(std::string_view text);

/// An object. Throws a Failure if it is none, or if it holds an error, as some do after HTTP 200.
Json parse_reply(std::string_view text);

// Each gives nothing, or null, for a value of another kind.
const Json& member(const Json& object, std::string_view name);
std::span<const Json::object_t::value_type> members_of(const Json& object);
std::span<const Json> items_of(const Json& list);
const Json& first_of(const Json& list);
std::string_view text_of(const Json& value);
/// Only a finite one.
std::optional<double> number_of(const Json& value);
/// Only a whole one, from 0 up.
std::optional<std::int64_t> count_of(const Json& value);

/// Appends the numbers in nested lists, with NaN for null, and returns the count of all that is no list.
std::size_t flatten(const Json& lists, std::vector<float>& numbers);

}  // namespace hpinfer::serving::http
