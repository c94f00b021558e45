// Single requests for text, outside any run.
#pragma once

#include <functional>

#include "serving/http/completion.hpp"
#include "serving/http/connections.hpp"

namespace hpinfer::serving::http {

class TextAsker {
 public:
  TextAsker(const Access& access, double timeout_s, const std::function<void()>& heartbeat)
      : heartbeat_(heartbeat), call_(access), connections_(timeout_s) {
    call_.reader = [this](std::string_view bytes) { reader_.feed(bytes, 0); };
  }

  /// Waits for the reply. Throws a Failure.
  CompletionReply ask(const ServerInfo& server, const Prompt& prompt) {
    reader_ = {};
    write_completion(server, prompt, 0, call_.body);
    call_.post(server);
    connections_.complete(call_, heartbeat_);
    call_.require_success();
    return reader_.finish(call_.reply(), 0);
  }

 private:
  const std::function<void()>& heartbeat_;
  CompletionReader reader_;
  Call call_;
  Connections connections_;
};

}  // namespace hpinfer::serving::http
