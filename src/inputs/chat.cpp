#include "inputs/chat.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "records/text.hpp"

namespace hpinfer::inputs {
namespace {

using nlohmann::json;

/// Writing JSON recurses, so a deeper message could overflow the stack.
constexpr int deepest_message = 100;

struct Speaker {
  std::string_view name;
  std::string_view role;
};

constexpr auto speakers = std::to_array<Speaker>({{"user", "user"},
                                                  {"human", "user"},
                                                  {"assistant", "assistant"},
                                                  {"gpt", "assistant"},
                                                  {"chatgpt", "assistant"},
                                                  {"bing", "assistant"},
                                                  {"bard", "assistant"},
                                                  {"model", "assistant"},
                                                  {"system", "system"},
                                                  {"developer", "developer"},
                                                  {"tool", "tool"},
                                                  {"function", "function"}});

bool nests_deeper(const json& value, int levels) {
  if (!value.is_structured()) return false;
  return levels == 0 ||
         std::ranges::any_of(value, [&](const json& part) { return nests_deeper(part, levels - 1); });
}

std::string role_of_speaker(const json& name, std::size_t number) {
  if (!name.is_string() || name.get<std::string>().empty())
    throw BadChat(fmt::format("message {} has no role", number));
  const auto* const speaker =
      std::ranges::find(speakers, records::folded(name.get<std::string>(), " "), &Speaker::name);
  if (speaker == speakers.end()) {
    throw BadChat(fmt::format("message {} has the role {:.40?}; use system, user, assistant or tool", number,
                              name.get<std::string>()));
  }
  return std::string(speaker->role);
}

/// In place. `number` counts from 1.
void make_openai_message(json& turn, std::size_t number) {
  if (!turn.is_object())
    throw BadChat(
        fmt::format(R"(message {} is not an object such as {{"role": "user", "content": "Hello"}})", number));
  if (nests_deeper(turn, deepest_message))
    throw BadChat(fmt::format("message {} is nested more than {} levels deep", number, deepest_message));
  // The other members of a ShareGPT turn, such as its markdown, mean nothing to a server.
  if (!turn.contains("role") && turn.contains("from"))
    turn = json{{"role", std::move(turn["from"])}, {"content", std::move(turn["value"])}};

  const std::string role = role_of_speaker(turn["role"], number);
  turn["role"] = role;
  const auto content = turn.find("content");
  const bool has_content = content != turn.end() && !content->is_null();
  const bool may_only_call_tools = role == "assistant";
  if (has_content ? !content->is_string() && !content->is_array() : !may_only_call_tools)
    throw BadChat(fmt::format("the content of message {} is neither text nor a list of parts", number));
}

}  // namespace

bool is_message(const json& value) {
  return value.contains("role") || (value.contains("from") && value.contains("value"));
}

std::string messages_to_send(json turns) {
  if (!turns.is_array())
    throw BadChat(fmt::format("the chat is a JSON {}, not a list of messages", turns.type_name()));
  const bool is_sharegpt = !turns.empty() && turns.front().contains("from");
  bool user_spoke = false;
  std::size_t to_send = 0;
  for (std::size_t place = 0; place < turns.size(); ++place) {
    make_openai_message(turns[place], place + 1);
    const auto& role = turns[place]["role"].get_ref<const std::string&>();
    if (role == "user") user_spoke = true;
    if (role == "user" || role == "tool" || role == "function") to_send = place + 1;
  }
  if (!user_spoke) return "";
  turns.erase(turns.begin() + static_cast<std::ptrdiff_t>(to_send), turns.end());
  // ShareGPT cuts long chats into parts. Many templates refuse a part that starts with an answer.
  while (is_sharegpt && turns.front()["role"] == "assistant") turns.erase(turns.begin());
  return turns.dump();
}

}  // namespace hpinfer::inputs
