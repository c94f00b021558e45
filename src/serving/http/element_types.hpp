#pragma once

#include <boost/mp11/algorithm.hpp>
#include <cstdint>
#include <stdexcept>

#include "serving/http/tensor.hpp"

namespace hpinfer::serving::http {

/// Calls `visit` with a zero of the C++ type of an element that has one.
template <class Visit>
void with_type_of(Element element, const Visit& visit) {
  // In the order of `Element`. The types of 16-bit reals and of bytes are void.
  using Types = boost::mp11::mp_list<std::uint8_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t,
                                     std::int8_t, std::int16_t, std::int32_t, std::int64_t, void, void, float,
                                     double, void>;
  boost::mp11::mp_with_index<boost::mp11::mp_size<Types>>(static_cast<std::size_t>(element), [&](auto index) {
    using Type = boost::mp11::mp_at_c<Types, index>;
    if constexpr (std::is_void_v<Type>) {
      throw std::logic_error("this element has no C++ type");
    } else {
      visit(Type{});
    }
  });
}

constexpr bool is_half(Element element) { return element == Element::fp16 || element == Element::bf16; }

}  // namespace hpinfer::serving::http
