#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "inputs/input_file.hpp"
#include "inputs/line_stream.hpp"
#include "inputs/trace_rows.hpp"

namespace hpinfer::inputs {
namespace {

constexpr std::size_t most_names_seen = 100;

/// The members of one JSON object, as text. It builds no tree, and keeps its strings from line to line.
class FlatObject {
 public:
  struct Member {
    std::string key;
    std::string value;  ///< empty for null
  };

  /// Returns what is wrong with the text, or nothing.
  std::string parse(std::string_view text) {
    count_ = 0;
    depth_ = 0;
    nlohmann::json::sax_parse(text, this);
    return std::exchange(problem_, {});
  }

  std::span<const Member> members() const { return std::span(members_).first(count_); }

  // The events of nlohmann's SAX parser.
  bool null() { return set_value(""); }
  bool boolean(bool value) { return set_value(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return depth_ != 1 || set_value(fmt::format_int(value).c_str()); }
  bool number_unsigned(std::uint64_t value) {
    return depth_ != 1 || set_value(fmt::format_int(value).c_str());
  }
  /// As it was written, since a double would round a time since 1970.
  bool number_float(double /*value*/, const std::string& text) { return set_value(text); }
  bool string(const std::string& text) { return set_value(trimmed(text)); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return set_value(""); }
  bool start_object(std::size_t /*size*/) { return open("{...}"); }
  bool start_array(std::size_t /*size*/) { return open("[...]"); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    if (depth_ != 1) return true;
    if (count_ == members_.size()) members_.emplace_back();
    members_[count_++].key = name;
    return true;
  }

  bool parse_error(std::size_t column, const std::string& /*token*/, const std::exception& error) {
    const bool is_encoding = std::string_view(error.what()).find("UTF-8") != std::string_view::npos;
    problem_ = is_encoding ? "this is not UTF-8; save the file as UTF-8 text"
                           : fmt::format("not valid JSON at column {}", column);
    return false;
  }

 private:
  bool set_value(std::string_view text) {
    if (depth_ == 1) members_[count_ - 1].value = text;
    return true;
  }
  bool open(std::string_view stand_in) {
    set_value(stand_in);
    ++depth_;
    return true;
  }
  bool close() {
    --depth_;
    return true;
  }

  std::vector<Member> members_;
  std::size_t count_ = 0;
  int depth_ = 0;
  std::string problem_;
};

/// The keys of the first line are the columns.
class JsonRows : public TraceRows {
 public:
  explicit JsonRows(const std::string& path) : lines_(path) {
    move_to_next_line();
    first_line_ = lines_.number();
    for (const FlatObject::Member& member : parse_row()) {
      if (!member.value.empty()) names_seen_.push_back(member.key);
    }
    columns_ = find_trace_columns(names_seen_, path, first_line_);
  }

  bool advance() override { return std::exchange(is_before_first_, false) || move_to_next_line(); }

  std::span<const std::string_view> cells() override {
    cells_.assign(columns_.names.size(), {});
    for (const auto& [key, value] : parse_row()) {
      if (value.empty()) continue;
      const std::size_t place = std::ranges::find(names_seen_, key) - names_seen_.begin();
      if (place == names_seen_.size()) note_new_key(key);
      if (place >= cells_.size()) continue;
      if (!cells_[place].empty()) reject(fmt::format("it has {:.40?} twice; keep one", key));
      cells_[place] = value;
    }
    return cells_;
  }

  std::size_t line() const override { return lines_.number(); }
  const TraceColumns& columns() const override { return columns_; }
  const std::vector<std::string>& names_seen() const override { return names_seen_; }
  std::optional<char> decimal_mark() const override { return '.'; }

  std::string sort_command(bool /*times_are_dates*/) const override {
    return fmt::format("jq -sc 'sort_by(.{:?})[]' FILE", columns_.names[columns_.time]);
  }

 private:
  [[noreturn]] void reject(std::string_view cause) const {
    reject_line(lines_.path(), lines_.number(), cause);
  }

  bool move_to_next_line() {
    while (const auto text = lines_.next()) {
      row_ = *text;
      if (!is_blank_or_comment(row_)) return true;
    }
    return false;
  }

  std::span<const FlatObject::Member> parse_row() {
    const std::string_view text = trimmed(row_);
    if (text.starts_with('[') || text == "{") {
      reject(fmt::format("a trace has one JSON object on each line; convert it with: jq -c '{}' FILE",
                         text == "{" ? "." : ".[]"));
    }
    if (!text.starts_with('{'))
      reject(fmt::format(R"(expected a JSON object such as {{"time_s": 0.5}}, but found {:.100?})", text));
    if (const std::string problem = object_.parse(row_); !problem.empty()) reject(problem);
    return object_.members();
  }

  void note_new_key(const std::string& key) {
    const ColumnRole role = role_of_column(key);
    if (role != ColumnRole::unused && role != ColumnRole::prefix_hashes)
      reject(fmt::format("it has {}, unlike line {}; give every line the same keys", key, first_line_));
    if (names_seen_.size() < most_names_seen) names_seen_.push_back(key);
  }

  LineStream lines_;
  std::size_t first_line_ = 0;
  bool is_before_first_ = true;
  TraceColumns columns_;
  std::vector<std::string> names_seen_;  ///< starts with those of `columns_`

  std::string_view row_;
  FlatObject object_;
  std::vector<std::string_view> cells_;
};

}  // namespace

std::unique_ptr<TraceRows> open_json_rows(const std::string& path) {
  return std::make_unique<JsonRows>(path);
}

}  // namespace hpinfer::inputs
