// Walking the structs of records/result.hpp by member name.
#pragma once

#include <boost/pfr/core.hpp>
#include <boost/pfr/core_name.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace hpinfer::results {

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
concept Record = std::is_aggregate_v<T>;

/// A member whose name is a keyword of C++ ends in an underscore, which the format leaves out.
inline std::string stored_name(std::string_view member) {
  return std::string(member.substr(0, member.find_last_not_of('_') + 1));
}

/// Calls `visit(name, get)` for each member, where `get(record)` refers to that member of any such record.
template <Record T, class Visit>
void for_each_member(const Visit& visit) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (visit(stored_name(boost::pfr::get_name<Index, T>()),
           [](auto& record) -> auto& { return boost::pfr::get<Index>(record); }),
     ...);
  }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
}

/// Calls `visit(name, member)` for each member of one record.
template <class T, class Visit>
void for_each_member(T& record, const Visit& visit) {
  for_each_member<std::remove_const_t<T>>(
      [&](const std::string& name, auto get) { visit(name, get(record)); });
}

}  // namespace hpinfer::results
