// The standard streams, which may be closed, or on a disk that is full.
#pragma once

#include <stdexcept>
#include <string_view>

namespace hpinfer::records {

/// Before any file is opened, so that none takes the place of a stream that was closed.
void reserve_standard_streams();

/// From now on, a reader that has gone or a limit on file size fails a write, and does not end the process.
void outlive_failed_writes();

/// To standard error. A line that cannot be written is dropped, since it is worth less than the job.
void say(std::string_view line);

/// To standard output. Throws std::runtime_error unless all of it was written.
void print(std::string_view text);

}  // namespace hpinfer::records
