// One HTTP request and its reply. A call is used again and again, so that it allocates little.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "serving/http/access.hpp"
#include "serving/http/discovery.hpp"
#include "serving/http/failure.hpp"

struct curl_slist;
struct Curl_URL;

namespace hpinfer::serving::http {

class Call {
 public:
  static constexpr std::size_t max_reply_bytes = 64U << 20U;

  explicit Call(const Access& access);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  // Each makes it ready for `Connections::start`, or throws InputError for a bad URL.
  void get(const std::string& url);
  /// Of `body`. With `json_bytes`, binary tensors follow that much JSON.
  void post(const ServerInfo& server, std::optional<std::size_t> json_bytes = std::nullopt);

  // Once it has ended.
  /// Throws a Failure unless a whole reply came, with the status 200.
  void require_success() const;
  /// 0 if none came.
  [[nodiscard]] int status() const;
  [[nodiscard]] const std::string& reply() const { return reply_; }
  [[nodiscard]] std::size_t received_bytes() const { return received_bytes_; }
  [[nodiscard]] int connections_opened() const;
  /// Good until the next call of this.
  [[nodiscard]] std::optional<std::string_view> header(const char* name, std::size_t index = 0) const;

  std::string body;
  /// If set, it gets the bytes of a reply with the status 200 as they come, and `reply` keeps only the first
  /// few. It may throw a Failure.
  std::function<void(std::string_view)> reader;
  std::size_t tag = 0;  ///< for its owner to know it by

 private:
  friend class Connections;

  template <class Option, class Value>
  void set(Option option, Value value);
  void set_url(const std::string& url);
  void aim(const std::string& url);
  void set_headers(std::optional<std::size_t> json_bytes, bool long_body);
  void receive(std::string_view bytes);
  /// With libcurl's code.
  void end(int code);
  static std::size_t on_data(char* bytes, std::size_t size, std::size_t count, void* self) noexcept;
  static int on_sending(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/, int /*own_port*/) noexcept;

  const Access& access_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<Curl_URL, void (*)(Curl_URL*)> parsed_url_;
  std::array<char, 256> error_text_{};
  std::unique_ptr<void, void (*)(void*)> easy_;
  std::string url_;
  std::optional<std::size_t> json_bytes_;
  bool long_body_ = false;
  std::string reply_;
  std::size_t received_bytes_ = 0;
  int times_sent_ = 0;
  std::optional<Failure> failure_;
};

/// Before any other use of libcurl; further calls do nothing.
void start_libcurl();

/// With all but letters, digits and "-._~" escaped.
std::string escaped_for_url(const std::string& text);

/// "8.5.0"
std::string libcurl_version();

}  // namespace hpinfer::serving::http
