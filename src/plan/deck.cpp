#include "plan/deck.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <utility>

#include "inputs/input_file.hpp"
#include "plan/accept.hpp"
#include "plan/syntax_advice.hpp"
#include "records/key_values.hpp"
#include "records/text.hpp"

namespace hpinfer::plan {
namespace {

using Item = std::pair<std::string_view, const toml::node*>;

void sort_as_written(std::vector<Item>& items) {
  std::ranges::sort(items, [](const Item& first, const Item& second) {
    return first.second->source().begin < second.second->source().begin;
  });
}

std::vector<Item> items_of(const toml::table& table) {
  std::vector<Item> items;
  for (const auto& [name, node] : table) items.emplace_back(name.str(), &node);
  sort_as_written(items);
  return items;
}

std::vector<const toml::node*> elements_of(const toml::node& node) {
  if (!node.is_array()) return {&node};
  std::vector<const toml::node*> elements;
  for (const toml::node& element : *node.as_array()) elements.push_back(&element);
  return elements;
}

std::string digits_of(const toml::node& number) {
  return number.is_integer() ? fmt::to_string(number.as_integer()->get())
                             : fmt::to_string(number.as_floating_point()->get());
}

// The parser counts columns in code points, from 1.
std::string_view from_column(std::string_view line, std::size_t column) {
  std::size_t offset = 0;
  for (; offset < line.size(); ++offset) {
    const bool continuation = (static_cast<unsigned char>(line[offset]) & 0xc0U) == 0x80U;
    if (!continuation && --column == 0) break;
  }
  return line.substr(offset);
}

class Parser {
 public:
  Parser(std::string path, std::string_view text)
      : path_(std::move(path)), text_(text), lines_(records::split(text, '\n')) {}

  [[nodiscard]] Deck parse() const {
    const toml::table root = parse_toml();
    if (root.empty()) fail(path_, "the deck is empty; start each test with [[test]]");
    Deck deck;
    std::vector<Item> tests;
    std::vector<AcceptEntry> accept;
    for (const auto& [name, node] : items_of(root)) {
      const std::string table = table_name(name, *node);
      if (table == "system") read_labels(*node->as_table(), deck.system);
      if (table == "defaults") read_section(*node->as_table(), deck.defaults);
      if (table == "accept") {
        read_accept(*node->as_table(), "", accept);
        deck.accept = parse_accept(accept);
      }
      if (table != "test") continue;
      for (const toml::node* test : elements_of(*node)) tests.emplace_back(name, test);
    }
    sort_as_written(tests);
    for (const Item& test : tests) read_section(*test.second->as_table(), deck.tests.emplace_back());
    return deck;
  }

 private:
  [[nodiscard]] std::string_view line(std::size_t number) const {
    return lines_.at(std::min(number, lines_.size()) - 1);
  }

  [[nodiscard]] std::string place(const toml::node& node) const {
    return fmt::format("{}:{}", path_, node.source().begin.line);
  }

  [[nodiscard]] toml::table parse_toml() const {
    try {
      return toml::parse(text_);
    } catch (const toml::parse_error& error) {
      const auto number = std::max(error.source().begin.line, 1U);
      fail(fmt::format("{}:{}: {}", path_, number, excerpt(records::trim(line(number)))),
           syntax_advice(line(number), error.description()));
    }
  }

  [[nodiscard]] std::string table_name(std::string_view name, const toml::node& node) const {
    const std::vector<std::string> names{"system", "defaults", "test", "accept"};
    const std::string origin = fmt::format("{}: {}", place(node), excerpt(name));
    if (!node.is_table() && !node.is_array_of_tables())
      fail(origin, "this key comes before any table; put [[test]] or [defaults] above it");
    try {
      const std::string& table = names.at(records::parse_choice(name, names, "table"));
      if (table == "test" && node.is_table()) fail(origin, "write [[test]], with two pairs of brackets");
      if (table != "test" && node.is_array())
        fail(origin, fmt::format("write [{}], with one pair of brackets", table));
      return table;
    } catch (const BadValue& problem) {
      fail(origin, problem.what());
    }
  }

  void require_value(const toml::node& node, std::string_view name) const {
    if (node.is_value()) return;
    fail(fmt::format("{}: {}", place(node), excerpt(name)),
         fmt::format("expected a value or a list of values, not a {}",
                     node.is_table() ? "table" : "nested list"));
  }

  // A label stays as it was written: version 12.10 is not 12.1.
  [[nodiscard]] std::string as_written(const toml::node& node) const {
    if (node.is_string()) return node.as_string()->get();
    const toml::source_position begin = node.source().begin;
    const std::string_view rest = from_column(line(begin.line), begin.column);
    return std::string(records::trim(rest.substr(0, rest.find_first_of(",]}#"))));
  }

  void read_labels(const toml::table& table, std::vector<Property>& labels) const {
    for (const auto& [name, node] : items_of(table)) {
      std::string text;
      for (const toml::node* element : elements_of(*node)) {
        require_value(*element, name);
        text += (text.empty() ? "" : ", ") + as_written(*element);
      }
      labels.push_back({std::string(name), text});
    }
  }

  [[nodiscard]] Value read_value(const toml::node& node, std::string_view name) const {
    require_value(node, name);
    const std::string text = node.is_number() ? digits_of(node) : as_written(node);
    const std::string_view quote = node.is_string() ? "\"" : "";
    return {std::string(records::trim(text)),
            fmt::format("{0}: {1} = {2}{3}{2}", place(node), name, quote, excerpt(text))};
  }

  [[nodiscard]] Entry read_entry(const toml::node& node, std::string_view name) const {
    Entry entry{fmt::format("{}: {}", place(node), excerpt(name)), {}};
    for (const toml::node* element : elements_of(node)) entry.values.push_back(read_value(*element, name));
    return entry;
  }

  // TOML takes the dot of a bare llama3.1-8b for a nested table, so the names are joined again.
  void read_accept(const toml::table& table, const std::string& prefix,
                   std::vector<AcceptEntry>& entries) const {
    for (const auto& [own_name, node] : items_of(table)) {
      const std::string name = prefix + std::string(own_name);
      if (node->is_table()) {
        read_accept(*node->as_table(), name + '.', entries);
      } else {
        entries.push_back({name, read_entry(*node, name)});
      }
    }
  }

  void read_section(const toml::table& table, Section& section) const {
    section.place = place(table);
    for (const auto& [name, node] : items_of(table)) {
      try {
        const Key& key = find_key(name);
        section.add(key, read_entry(*node, name));
      } catch (const BadValue& problem) {
        fail(fmt::format("{}: {}", place(*node), excerpt(name)), problem.what());
      }
    }
  }

  std::string path_;
  std::string_view text_;
  std::vector<std::string_view> lines_;
};

}  // namespace

Deck parse_deck(const std::string& path, std::string_view text) {
  text = inputs::plain_text(path, text);
  if (text.find('\r') != std::string_view::npos && text.find('\n') == std::string_view::npos)
    fail(path, "its lines end in CR alone; save the deck with LF or CRLF line ends");
  return Parser(path, text).parse();
}

}  // namespace hpinfer::plan
