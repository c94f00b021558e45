// The thread behind a host stream.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "kernels/host/mark.hpp"

namespace hpinfer::kernels::host {

class WorkQueue {
 public:
  explicit WorkQueue(int threads);
  /// Finishes what is queued.
  ~WorkQueue();
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  /// `work` is skipped if earlier work has thrown.
  void push(std::function<void()> work);
  /// `push`, for work that may start OpenMP threads.
  void push_parallel(std::function<void()> work);
  /// `push`, for work that never waits, starts no threads, and takes well under a millisecond.
  void push_brief(std::function<void()> work);
  std::shared_ptr<Mark> mark();
  /// Wakes the thread only after `push_all`. A lone thread shares its core with the caller, who then does
  /// the work itself if all of it is brief, since two changes of thread would take as long.
  void together(const std::function<void()>& push_all);
  /// Waits for all that is queued. The result holds any failure.
  std::shared_ptr<Mark> drain();

 private:
  using Task = std::function<void()>;

  enum class Length : std::uint8_t { brief, any };

  Task unless_failed(std::function<void()> work);
  void append(Task task, Length length);
  void start_gathered_work();
  void serve();
  void linger() const;
  void sleep_until_needed();
  Task take();

  const int threads_;
  std::mutex mutex_;
  std::condition_variable needed_;
  std::deque<Task> tasks_;
  std::atomic<bool> wanted_ = false;  ///< there are tasks, or the queue is closing
  bool closing_ = false;
  bool gathering_ = false;  ///< within `together`
  bool asleep_ = false;
  bool only_brief_ = true;      ///< of the tasks that came since the thread last had none
  std::exception_ptr failure_;  ///< only tasks use it
  bool has_team_ = false;       ///< the worker's alone
  std::thread worker_;
};

}  // namespace hpinfer::kernels::host
