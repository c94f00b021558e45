// A product of square matrices on the device, with seeded factors that are the same on every rank.
#pragma once

#include <array>
#include <vector>

#include "probes/repeats.hpp"

namespace hpinfer::probes {

class Product {
 public:
  /// Collective over the session's `kind`, whose first rank chooses the plan for all. Runs both of `works`
  /// once, and holds spots of their outputs against sums taken on the host.
  Product(const Session& session, kernels::Stream& stream, records::Precision precision);

  /// Two products of different factors. Each expects the bits that it gave at first.
  [[nodiscard]] std::span<const Work> works() const { return works_; }
  [[nodiscard]] Memory output() const { return output_.bytes(); }
  [[nodiscard]] const CheckCounts& first_results() const { return first_results_; }
  [[nodiscard]] double flops() const;
  [[nodiscard]] std::int64_t operand_bytes() const {
    return 2 * order_ * order_ * element_bytes(formats_.input) + std::ssize(output());
  }

 private:
  [[nodiscard]] bool in_doubles() const { return precision_ == records::Precision::fp64; }
  [[nodiscard]] std::size_t element_bytes(const kernels::Format& format) const {
    return in_doubles() ? sizeof(double) : size_of(format.type);
  }
  [[nodiscard]] std::int64_t first_right_row(int work) const;
  [[nodiscard]] std::vector<float> drawn_row(std::int64_t row) const;
  void write_row(std::span<const float> values, const kernels::Format& format, std::byte* to) const;
  [[nodiscard]] std::vector<double> read_values(std::span<const std::byte> elements,
                                                const kernels::Format& format) const;
  /// The values that the device multiplies.
  [[nodiscard]] std::vector<double> held_row(std::int64_t row, bool of_weights) const;
  [[nodiscard]] kernels::Op op() const;
  void upload_input(kernels::Device& device);
  [[nodiscard]] kernels::Launch prepare(int work);
  [[nodiscard]] bool spots_are_right(int work) const;

  kernels::Stream& stream_;
  records::Precision precision_;
  std::int64_t order_;
  /// The factors are runs of rows of one seeded matrix.
  kernels::RandomKey key_;
  float deviation_;
  kernels::Formats formats_;
  std::unique_ptr<kernels::Layer> layer_;
  kernels::Buffer input_;
  kernels::Buffer output_;
  kernels::Buffer scratch_;
  std::array<Work, 2> works_;
  CheckCounts first_results_;
};

/// Those that are measured unasked: the default first, fp64 last, and none of 8 bits.
std::vector<records::Precision> precisions_of(const kernels::Backend& backend);

}  // namespace hpinfer::probes
