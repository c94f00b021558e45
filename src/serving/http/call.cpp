#include "serving/http/call.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <vector>

#include "records/errors.hpp"

namespace hpinfer::serving::http {
namespace {

/// Of a stream: enough to quote a reply that turns out to be none.
constexpr std::size_t kept_stream_bytes = 1024;
constexpr std::size_t kept_capacity = 4U << 20U;

void check(CURLcode code) {
  if (code != CURLE_OK) throw std::runtime_error(fmt::format("libcurl: {}", curl_easy_strerror(code)));
}

CURL* open_handle() {
  start_libcurl();
  CURL* const easy = curl_easy_init();
  if (easy == nullptr) throw std::bad_alloc();
  return easy;
}

const char* kind_of(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      return "connect";
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CLIENTCERT:
      return "tls";
    case CURLE_OPERATION_TIMEDOUT:
      return "timeout";
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_PARTIAL_FILE:
      return "reset";
    default:
      return "malformed";
  }
}

Failure oversized() {
  return {"oversized", fmt::format("the reply is longer than {} MiB", Call::max_reply_bytes >> 20U)};
}

long info_of(CURL* easy, CURLINFO what) {
  long number = 0;
  check(curl_easy_getinfo(easy, what, &number));
  return number;
}

}  // namespace

template <class Option, class Value>
void Call::set(Option option, Value value) {
  check(curl_easy_setopt(easy_.get(), option, value));
}

Call::Call(const Access& access)
    : access_(access),
      headers_(nullptr, curl_slist_free_all),
      parsed_url_(nullptr, curl_url_cleanup),
      easy_(open_handle(), curl_easy_cleanup) {
  static_assert(std::tuple_size_v<decltype(error_text_)> >= CURL_ERROR_SIZE);
  set(CURLOPT_PRIVATE, this);
  set(CURLOPT_ERRORBUFFER, error_text_.data());
  set(CURLOPT_WRITEFUNCTION, on_data);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_PREREQFUNCTION, on_sending);
  set(CURLOPT_PREREQDATA, this);
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  // A proxy from the environment would be measured along with the server, unseen.
  set(CURLOPT_PROXY, "");
  set(CURLOPT_NOPROXY, "*");
  // One request to a connection, so that a concurrency means the same with TLS as without.
  const long version = CURL_HTTP_VERSION_1_1;  // an int in older versions
  set(CURLOPT_HTTP_VERSION, version);
  set(CURLOPT_NOSIGNAL, 1L);
  // Many servers close a connection that has been idle for 5 s, and a request sent just then would be lost.
  set(CURLOPT_MAXAGE_CONN, 4L);
  set(CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(max_reply_bytes));
  if (!access.certificates_file().empty()) set(CURLOPT_CAINFO, access.certificates_file().c_str());
  set(CURLOPT_USERAGENT, "hpinfer");
  set_headers(std::nullopt, false);
}

void Call::set_headers(std::optional<std::size_t> json_bytes, bool long_body) {
  std::vector<std::string> lines;
  // Without this, libcurl waits a round trip for leave to send the body.
  if (long_body) lines.emplace_back("Expect:");
  lines.emplace_back(json_bytes ? "Content-Type: application/octet-stream"
                                : "Content-Type: application/json");
  if (json_bytes) lines.push_back(fmt::format("Inference-Header-Content-Length: {}", *json_bytes));
  if (access_.has_token()) lines.push_back(access_.authorization());
  headers_.reset();
  for (const std::string& line : lines) {
    curl_slist* const list = curl_slist_append(headers_.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(list);
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
  json_bytes_ = json_bytes;
  long_body_ = long_body;
}

/// Parsed here once, since libcurl would parse the text for every request.
void Call::set_url(const std::string& url) {
  decltype(parsed_url_) parsed(curl_url(), curl_url_cleanup);
  if (!parsed) throw std::bad_alloc();
  if (const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0); code != CURLUE_OK)
    throw InputError(fmt::format("{}: {}", url, curl_url_strerror(code)));
  set(CURLOPT_CURLU, parsed.get());
  parsed_url_ = std::move(parsed);
  url_ = url;
}

void Call::aim(const std::string& url) {
  if (url != url_) set_url(url);
  reply_.clear();
  if (reply_.capacity() > kept_capacity) reply_.shrink_to_fit();
  received_bytes_ = 0;
  times_sent_ = 0;
  failure_.reset();
}

void Call::get(const std::string& url) {
  aim(url);
  set(CURLOPT_HTTPGET, 1L);
}

void Call::post(const ServerInfo& server, std::optional<std::size_t> json_bytes) {
  aim(server.request_url);
  set(CURLOPT_FORBID_REUSE, server.keeps_connections ? 0L : 1L);
  // libcurl allocates this much for every request, and sends a body in pieces of that size.
  set(CURLOPT_UPLOAD_BUFFERSIZE, std::clamp<long>(std::ssize(body) + 1024, 16L * 1024, 512L * 1024));
  const bool long_body = body.size() > 1024;
  if (json_bytes != json_bytes_ || long_body != long_body_) set_headers(json_bytes, long_body);
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set(CURLOPT_POSTFIELDS, body.data());
}

/// When a kept-alive connection dies without a reply, libcurl always tries to send the request again.
int Call::on_sending(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/, int /*own_port*/) noexcept {
  return ++static_cast<Call*>(self)->times_sent_ == 1 ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

std::size_t Call::on_data(char* bytes, std::size_t size, std::size_t count, void* self) noexcept {
  Call& call = *static_cast<Call*>(self);
  try {
    call.receive({bytes, size * count});
    return size * count;
  } catch (const Failure& failure) {
    call.failure_ = failure;
  } catch (const std::exception& error) {
    call.failure_ = malformed(error.what());
  }
  return 0;
}

void Call::receive(std::string_view bytes) {
  received_bytes_ += bytes.size();
  if (received_bytes_ > max_reply_bytes) throw oversized();
  if (!reader || status() != 200) {
    reply_ += bytes;
    return;
  }
  reply_ += bytes.substr(0, kept_stream_bytes - reply_.size());
  reader(bytes);
}

void Call::end(int code) {
  const auto result = static_cast<CURLcode>(code);
  if (result == CURLE_OK || failure_) return;
  if (times_sent_ > 1) {
    failure_ = Failure("reset", "the server closed a kept-alive connection without a reply");
  } else if (result == CURLE_FILESIZE_EXCEEDED) {
    failure_ = oversized();
  } else {
    failure_ =
        Failure(kind_of(result), error_text_[0] != '\0' ? error_text_.data() : curl_easy_strerror(result));
  }
}

void Call::require_success() const {
  // A server that refuses a request may hang up before it has read all of it.
  if (const int code = status(); code > 200) {
    const auto target = code / 100 == 3 ? header("Location") : std::nullopt;
    throw Failure(fmt::format("http-{}", code), target ? fmt::format("it redirects to {}", *target) : reply_);
  }
  if (failure_) throw Failure(*failure_);
}

int Call::status() const { return static_cast<int>(info_of(easy_.get(), CURLINFO_RESPONSE_CODE)); }

int Call::connections_opened() const { return static_cast<int>(info_of(easy_.get(), CURLINFO_NUM_CONNECTS)); }

std::optional<std::string_view> Call::header(const char* name, std::size_t index) const {
  curl_header* found = nullptr;
  const CURLHcode code = curl_easy_header(easy_.get(), name, index, CURLH_HEADER, -1, &found);
  if (code == CURLHE_OK) return found->value;
  if (code == CURLHE_MISSING || code == CURLHE_BADINDEX || code == CURLHE_NOHEADERS) return std::nullopt;
  throw std::runtime_error(fmt::format("libcurl: reading a header failed with {}", static_cast<int>(code)));
}

void start_libcurl() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  check(started);
}

std::string escaped_for_url(const std::string& text) {
  start_libcurl();
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string libcurl_version() {
  start_libcurl();
  return curl_version_info(CURLVERSION_NOW)->version;
}

}  // namespace hpinfer::serving::http
