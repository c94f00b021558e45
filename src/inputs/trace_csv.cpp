#include <fmt/format.h>

#include <algorithm>

#include "inputs/csv_row.hpp"
#include "inputs/input_file.hpp"
#include "inputs/line_stream.hpp"
#include "inputs/trace_rows.hpp"
#include "inputs/trace_values.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

constexpr std::string_view csv_separators = ",;\t|";
constexpr int most_title_rows = 50;
constexpr int rows_to_show_decimal_mark = 1000;
constexpr std::size_t most_lines_in_row = 10'000;

class CsvRows : public TraceRows {
 public:
  explicit CsvRows(const std::string& path) : lines_(path) { find_header(); }

  /// A file with semicolons or tabs may have decimal commas. Its first rows show that.
  void settle_decimal_mark() {
    if (separator_ == ',') return;
    if (separator_ == ';') decimal_mark_.reset();
    CsvRows ahead(lines_.path());
    for (int row = 0; row < rows_to_show_decimal_mark && ahead.advance(); ++row) {
      if (const auto mark = certain_decimal_mark(ahead.cells()[columns_.time])) {
        decimal_mark_ = mark;
        return;
      }
    }
  }

  bool advance() override {
    while (const auto text = lines_.next()) {
      // Files that were joined with cat repeat their header.
      if (is_empty_row(*text) || is_comment(*text) || *text == header_) continue;
      line_ = lines_.number();
      row_ = *text;
      if (row_.find('"') != std::string_view::npos) complete_quoted_row();
      return true;
    }
    return false;
  }

  std::span<const std::string_view> cells() override {
    split_csv_row(row_, separator_, cells_);
    const std::size_t wanted = columns_.names.size();
    while (cells_.size() > wanted && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() != wanted) {
      reject_line(lines_.path(), line_,
                  fmt::format("it has {} cell{}, and the header on line {} has {}: {:.100?}", cells_.size(),
                              cells_.size() == 1 ? "" : "s", header_line_, wanted, row_));
    }
    return cells_;
  }

  std::size_t line() const override { return line_; }
  const TraceColumns& columns() const override { return columns_; }
  const std::vector<std::string>& names_seen() const override { return columns_.names; }
  std::optional<char> decimal_mark() const override { return decimal_mark_; }

  std::string sort_command(bool times_are_dates) const override {
    const std::string separator = separator_ == '\t' ? R"($'\t')" : fmt::format("'{}'", separator_);
    return fmt::format("(head -n {0} FILE; tail -n +{1} FILE | LC_ALL=C sort -s -t {2} -k {3},{3}{4})",
                       header_line_, header_line_ + 1, separator, columns_.time + 1,
                       times_are_dates ? "" : "g");
  }

 private:
  /// A spreadsheet saves an empty row as its separators.
  static bool is_empty_row(std::string_view text) {
    return text.find_first_not_of(",;\t| \"") == std::string_view::npos;
  }

  /// A row may start with # too: a spreadsheet's #N/A, or a prompt's heading.
  bool is_comment(std::string_view text) const {
    return text.starts_with("# ") && text.find(separator_) == std::string_view::npos;
  }

  bool take_as_header(std::string_view text) {
    const auto* const separator = std::ranges::find_if(csv_separators, [&](char candidate) {
      split_csv_row(text, candidate, cells_);
      return std::ranges::find(cells_, ColumnRole::time, role_of_column) != cells_.end();
    });
    if (separator == csv_separators.end()) return false;
    while (cells_.back().empty()) cells_.pop_back();
    separator_ = *separator;
    header_line_ = lines_.number();
    columns_ = find_trace_columns({cells_.begin(), cells_.end()}, lines_.path(), header_line_);
    return true;
  }

  void find_header() {
    std::size_t first_line = 0;
    std::string first_row;
    for (int row = 0; row <= most_title_rows;) {
      const auto text = lines_.next();
      if (!text) break;
      header_ = *text;
      // NumPy writes the header as a comment.
      if (take_as_header(text->substr(text->starts_with('#') ? 1 : 0))) return;
      if (is_empty_row(*text) || text->starts_with('#')) continue;
      if (++row == 1) {
        first_line = lines_.number();
        first_row = *text;
      }
    }
    if (first_line == 0) throw InputError(fmt::format("{}: it has only empty rows", lines_.path()));
    reject_line(lines_.path(), first_line,
                fmt::format("expected a JSON object, or a header with a column of times such as "
                            "time_s,input_tokens,output_tokens, but found {:.100?}",
                            first_row));
  }

  /// A quoted cell, such as a prompt, may have line breaks.
  void complete_quoted_row() {
    if (split_csv_row(row_, separator_, cells_)) return;
    joined_ = row_;
    bool is_complete = false;
    while (!is_complete) {
      const auto text = lines_.next();
      if (!text || joined_.size() > max_streamed_line_bytes || lines_.number() - line_ > most_lines_in_row)
        reject_line(lines_.path(), line_, "a quote opens here and is not closed");
      joined_.append("\n").append(*text);
      is_complete = text->find('"') != std::string_view::npos && split_csv_row(joined_, separator_, cells_);
    }
    row_ = joined_;
  }

  LineStream lines_;
  char separator_ = ',';
  std::optional<char> decimal_mark_ = '.';
  std::string header_;
  std::size_t header_line_ = 0;
  TraceColumns columns_;

  std::size_t line_ = 0;
  std::string_view row_;  ///< in `lines_` or `joined_`
  std::string joined_;
  std::vector<std::string_view> cells_;
};

}  // namespace

std::unique_ptr<TraceRows> open_csv_rows(const std::string& path) {
  auto rows = std::make_unique<CsvRows>(path);
  rows->settle_decimal_mark();
  return rows;
}

}  // namespace hpinfer::inputs
