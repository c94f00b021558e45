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
