// Asking a server what it serves.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "records/settings.hpp"
#include "serving/http/access.hpp"
#include "serving/http/tensor.hpp"

namespace hpinfer::serving::http {

/// What a server takes in a request for a chat, and how it counts the prompt.
struct ChatDialect {
  bool takes_ignore_eos = true;
  bool takes_max_tokens = true;  ///< else its newer name
  double template_tokens = 0;    ///< that a prompt of words has beside them
  double tokens_per_word = 1;
};

struct ServerInfo {
  std::string request_url;
  std::string model;     ///< as the server names it
  std::string software;  ///< what the server calls itself, if it says
  std::vector<TensorSpec> inputs;
  bool offers_binary = false;
  bool keeps_connections = true;
  std::optional<int> vocabulary;
  std::optional<int> largest_batch;  ///< in one request
  std::string openai_base_url;       ///< up to /v1
  std::optional<ChatDialect> chat;

  /// The same server, asked in the other way.
  [[nodiscard]] ServerInfo for_chats() const;
  [[nodiscard]] ServerInfo for_completions() const;
};

struct Enquiry {
  records::Protocol protocol = records::Protocol::kserve;
  std::string url;    ///< of the server, or of a model on it
  std::string model;  ///< may be empty
  /// If not, a server that has only one model is taken to mean that one.
  bool model_is_exact = false;
  bool wants_inputs = true;
  double timeout_s = 0;
};

/// Throws an InputError that starts with the URL.
ServerInfo discover(const Enquiry& enquiry, const Access& access, const std::function<void()>& heartbeat);

}  // namespace hpinfer::serving::http
