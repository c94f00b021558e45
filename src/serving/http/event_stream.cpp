#include "serving/http/event_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "serving/http/failure.hpp"

namespace hpinfer::serving::http {

void EventStream::feed(std::string_view bytes, const Visitor& visit) {
  while (!bytes.empty()) {
    if (std::exchange(after_carriage_return_, false) && bytes.front() == '\n') {
      bytes.remove_prefix(1);
      continue;
    }
    const std::string_view up_to_feed = bytes.substr(0, bytes.find('\n'));
    const std::size_t length = std::min(up_to_feed.find('\r'), up_to_feed.size());
    if (data_.size() + line_.size() + length > max_event_bytes)
      throw Failure("oversized", fmt::format("an event is longer than {} MiB", max_event_bytes >> 20U));
    line_ += bytes.substr(0, length);
    if (length == bytes.size()) return;
    after_carriage_return_ = bytes[length] == '\r';
    bytes.remove_prefix(length + 1);
    end_line(visit);
  }
}

void EventStream::finish(const Visitor& visit) {
  if (!line_.empty()) end_line(visit);
  end_line(visit);
}

void EventStream::end_line(const Visitor& visit) {
  constexpr std::string_view byte_order_mark = "\ufeff";
  std::string_view line = line_;
  if (std::exchange(first_line_, false) && line.starts_with(byte_order_mark))
    line.remove_prefix(byte_order_mark.size());
  if (line.empty()) {
    if (!data_.empty()) visit(type_, std::string_view(data_).substr(0, data_.size() - 1));
    data_.clear();
    type_.clear();
  }
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "event") type_ = value;
  // "error" is no field of the standard's, but some versions of llama.cpp send it.
  if (field == "error") type_ = field;
  if (field == "data" || field == "error") data_.append(value).push_back('\n');
  line_.clear();
}

}  // namespace hpinfer::serving::http
