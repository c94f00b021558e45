#pragma once

#include <stdexcept>

namespace hpinfer::records {

enum ExitStatus : int {  // NOLINT(performance-enum-size): what main returns
  exit_valid = 0,
  exit_invalid = 1,
  exit_bad_input = 2,
  exit_broken = 3,
  exit_stopped = 4,
};

/// Something that the user can put right. The message is whole: where, what, and what would work.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace hpinfer::records

namespace hpinfer {  // every layer speaks of it
using records::InputError;
}
