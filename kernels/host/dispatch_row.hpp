// The rows of routing.hpp, as the host reads and writes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/formats.hpp"
#include "kernels/routing.hpp"

namespace hpinfer::kernels::host {

/// A view.
class DispatchRow {
 public:
  DispatchRow(const void* rows, std::int64_t row, int width, int top_k, DataType type)
      : bytes_(static_cast<const std::byte*>(rows) + row * dispatch_row_bytes(width, top_k, type),
               dispatch_row_bytes(width, top_k, type)),
        trailer_(bytes_.data() + width * size_of(type)),
        top_k_(top_k),
        type_(type) {}

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const std::byte* elements() const { return bytes_.data(); }
  [[nodiscard]] Format format() const { return {type_, *reinterpret_cast<const float*>(trailer_)}; }
  [[nodiscard]] std::span<const Pick> picks() const {
    return {reinterpret_cast<const Pick*>(trailer_ + sizeof(float)), top_k_};
  }
  [[nodiscard]] std::uint64_t checksum() const;

 private:
  std::span<const std::byte> bytes_;
  const std::byte* trailer_;
  std::size_t top_k_;
  DataType type_;
};

/// Calls `serve(slot, weight)` for the picks of `row` that count on a rank with `experts` from `first_expert`
/// on.
void for_each_served(const DispatchRow& row, int first_expert, std::int64_t experts, const auto& serve) {
  std::int64_t served = 0;
  for (const Pick& pick : row.picks()) {
    const std::int64_t slot = std::int64_t{pick.expert} - first_expert;
    if (slot >= 0 && slot < experts && served++ < experts) serve(slot, pick.weight);
  }
}

/// The format in which a row of `values` goes into a product in `type`.
Format row_format(std::span<const float> values, DataType type);

/// Gives each pick its weight, from all of a row's `logits`.
void weigh_picks(const Route& op, std::span<const float> logits, std::span<Pick> picks);

/// Fills `row`, which is a whole dispatch row.
void write_dispatch_row(std::span<const float> values, std::span<const Pick> picks, DataType type,
                        std::byte* row);

/// The last columns of a return row, from the sum of its picks' receipts.
void spell_receipts(std::uint64_t receipts, std::span<float, receipt_columns> columns);

}  // namespace hpinfer::kernels::host
