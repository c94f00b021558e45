#include "serving/http/connections.hpp"

#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <new>
#include <system_error>

#include "collectives/mpi/communicator.hpp"

namespace hpinfer::serving::http {
namespace {

using collectives::now_ns;

constexpr std::int64_t overdue_check_gap_ns = 20'000'000;

void check_multi(CURLMcode code) {
  if (code != CURLM_OK) throw std::runtime_error(fmt::format("libcurl: {}", curl_multi_strerror(code)));
}

CURLM* open_multi_handle() {
  start_libcurl();
  CURLM* const multi = curl_multi_init();
  if (multi == nullptr) throw std::bad_alloc();
  return multi;
}

void check_system(int result, const char* call) {
  if (result < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), call);
}

int curl_events(const pollfd& ready) {
  const auto has = [&](unsigned event) { return (static_cast<unsigned>(ready.revents) & event) != 0; };
  // A hang-up or an error shows in the read, after whatever came before it.
  const bool readable = has(POLLIN) || has(POLLHUP) || has(POLLERR);
  return (readable ? CURL_CSELECT_IN : 0) + (has(POLLOUT) ? CURL_CSELECT_OUT : 0);
}

}  // namespace

Connections::Connections(double timeout_s)
    : timeout_s_(timeout_s), multi_(open_multi_handle(), [](void* multi) { curl_multi_cleanup(multi); }) {
  check_multi(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket));
  check_multi(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this));
  check_multi(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer));
  check_multi(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this));
  // Left alone, it closes idle connections whenever few calls are in flight.
  check_multi(curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(most())));
}

Connections::~Connections() {
  for (const auto& [call, started] : started_ns_) curl_multi_remove_handle(multi_.get(), call->easy_.get());
}

int Connections::most() {
  constexpr rlim_t for_other_files = 128;
  rlimit files{};
  check_system(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
  files.rlim_cur = files.rlim_max;
  check_system(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
  return static_cast<int>(std::clamp<rlim_t>(files.rlim_cur, for_other_files + 1, 1U << 20U) -
                          for_other_files);
}

int Connections::on_socket(void* /*easy*/, int socket, int what, void* self, void* /*unused*/) noexcept {
  try {
    static_cast<Connections*>(self)->watch(socket, what);
    return 0;
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

int Connections::on_timer(void* /*multi*/, long milliseconds, void* self) noexcept {
  std::optional<std::int64_t>& timer_ns = static_cast<Connections*>(self)->timer_ns_;
  timer_ns = milliseconds > 0 ? now_ns() + milliseconds * 1'000'000 : 0;
  if (milliseconds < 0) timer_ns.reset();
  return 0;
}

/// A list for ppoll, unlike epoll's, changes without a system call, and it changes twice a request.
void Connections::watch(int socket, int what) {
  if (socket >= std::ssize(places_)) places_.resize(socket + 1, -1);
  int& place = places_[socket];
  if (what == CURL_POLL_REMOVE) {
    if (place < 0) return;
    watched_[place] = watched_.back();
    places_[watched_.back().fd] = place;
    watched_.pop_back();
    place = -1;
    return;
  }
  if (place < 0) {
    place = static_cast<int>(watched_.size());
    watched_.push_back({.fd = socket});
  }
  const bool reads = what == CURL_POLL_IN || what == CURL_POLL_INOUT;
  const bool writes = what == CURL_POLL_OUT || what == CURL_POLL_INOUT;
  watched_[place].events = static_cast<short>((reads ? POLLIN : 0) + (writes ? POLLOUT : 0));
}

void Connections::act(int socket, int events) {
  int running = 0;
  if (socket == CURL_SOCKET_TIMEOUT) timer_ns_.reset();
  check_multi(curl_multi_socket_action(multi_.get(), socket, events, &running));
}

void Connections::start(Call& call) {
  check_multi(curl_multi_add_handle(multi_.get(), call.easy_.get()));
  started_ns_.emplace(&call, collectives::awake_ns());
}

void Connections::retire(Call& call) {
  check_multi(curl_multi_remove_handle(multi_.get(), call.easy_.get()));
  started_ns_.erase(&call);
  ended_.push_back(&call);
}

void Connections::collect_ended() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
    void* owner = nullptr;
    if (curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner) != CURLE_OK)
      throw std::runtime_error("libcurl has lost track of a request");
    Call& call = *static_cast<Call*>(owner);
    call.end(message->data.result);
    retire(call);
  }
}

void Connections::end_overdue(std::int64_t now) {
  next_overdue_check_ns_ = now + overdue_check_gap_ns;
  const std::int64_t awake_ns = collectives::awake_ns();
  std::vector<Call*> overdue;
  for (const auto& [call, started] : started_ns_) {
    if (static_cast<double>(awake_ns - started) > timeout_s_ * 1e9) overdue.push_back(call);
  }
  for (Call* call : overdue) {
    call->failure_ =
        Failure("timeout", fmt::format("no whole reply in {:g} s (see --request-timeout)", timeout_s_));
    retire(*call);
  }
}

const std::vector<Call*>& Connections::wait(std::int64_t patience_ns) {
  ended_.clear();
  if (timer_ns_ && *timer_ns_ <= now_ns()) act(CURL_SOCKET_TIMEOUT, 0);
  collect_ended();
  const std::int64_t before = now_ns();
  if (timer_ns_) patience_ns = std::min(patience_ns, *timer_ns_ - before);
  patience_ns = ended_.empty() ? std::clamp<std::int64_t>(patience_ns, 0, overdue_check_gap_ns) : 0;
  const timespec patience{.tv_nsec = patience_ns};
  const int ready = ppoll(watched_.data(), watched_.size(), &patience, nullptr);
  check_system(ready, "ppoll");
  const std::int64_t now = now_ns();
  if (patience_ns > 0) idle_ns_ += now - before;

  // Acting changes the list.
  ready_.clear();
  if (ready > 0) std::ranges::copy_if(watched_, std::back_inserter(ready_), &pollfd::revents);
  for (const pollfd& socket : ready_) act(socket.fd, curl_events(socket));
  collect_ended();
  if (now >= next_overdue_check_ns_) end_overdue(now);
  return ended_;
}

void Connections::complete(Call& call, const std::function<void()>& heartbeat) {
  start(call);
  while (wait(overdue_check_gap_ns).empty()) heartbeat();
}

}  // namespace hpinfer::serving::http
