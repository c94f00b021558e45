#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "inputs/trace.hpp"
#include "load/arrivals.hpp"
#include "load/client_share.hpp"
#include "preflight/ready_test.hpp"

namespace hpinfer::measure {

/// One client's lines of a trace. It reads the file as the run goes on.
class TraceReplay final : public load::Schedule {
 public:
  TraceReplay(const preflight::Trace& trace, load::ClientShare share)
      : trace_(trace), share_(share), reader_(trace.path) {
    advance();
  }

  [[nodiscard]] double next_ns() const override {
    return line_ ? line_->time_s / trace_.speed * 1e9 : std::numeric_limits<double>::infinity();
  }

  [[nodiscard]] load::Lengths lengths() const override {
    if (!trace_.lengths) return {};
    return {trace_.lengths->input.clamp(line_->input_tokens),
            trace_.lengths->output.clamp(line_->output_tokens)};
  }

  void advance() override {
    do {
      while (!share_.takes_line(index_++) && reader_.pass()) {
      }
      line_ = reader_.next();
    } while (line_ && !reader_.is_request(*line_));
  }

 private:
  const preflight::Trace& trace_;
  load::ClientShare share_;
  inputs::TraceReader reader_;
  std::int64_t index_ = 0;
  std::optional<inputs::TraceLine> line_;
};

}  // namespace hpinfer::measure
