#include "kernels/host/work_queue.hpp"

#include <sys/prctl.h>

#include <chrono>
#include <memory>
#include <utility>

#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::host {

WorkQueue::WorkQueue(int threads) : threads_(threads), worker_([this] { serve(); }) {}

WorkQueue::~WorkQueue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    wanted_ = true;
  }
  needed_.notify_all();
  worker_.join();
}

WorkQueue::Task WorkQueue::unless_failed(std::function<void()> work) {
  return [this, work = std::move(work)] {
    if (failure_) return;
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  };
}

void WorkQueue::push(std::function<void()> work) { append(unless_failed(std::move(work)), Length::any); }

void WorkQueue::push_brief(std::function<void()> work) {
  append(unless_failed(std::move(work)), Length::brief);
}

void WorkQueue::push_parallel(std::function<void()> work) {
  // libgomp counts an idle team too. With more threads than cores, it sleeps at every barrier.
  dismiss_own_team();
  push([this, work = std::move(work)] {
    has_team_ = threads_ > 1;
    work();
  });
}

std::shared_ptr<Mark> WorkQueue::mark() {
  auto point = std::make_shared<Mark>();
  append([this, point] { point->reach(failure_); }, Length::brief);
  return point;
}

std::shared_ptr<Mark> WorkQueue::drain() {
  auto end = mark();
  // Another thread may be within `together`.
  needed_.notify_all();
  end->wait();
  return end;
}

void WorkQueue::together(const std::function<void()>& push_all) {
  {
    const std::scoped_lock lock(mutex_);
    gathering_ = true;
  }
  try {
    push_all();
  } catch (...) {
    start_gathered_work();
    throw;
  }
  start_gathered_work();
}

void WorkQueue::start_gathered_work() {
  {
    const std::scoped_lock lock(mutex_);
    gathering_ = false;
    if (threads_ == 1 && asleep_ && only_brief_) {
      for (; !tasks_.empty(); tasks_.pop_front()) tasks_.front()();
      wanted_ = false;
      return;
    }
  }
  needed_.notify_all();
}

void WorkQueue::append(Task task, Length length) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    wanted_ = true;
    if (length != Length::brief) only_brief_ = false;
    if (gathering_) return;
  }
  needed_.notify_all();
}

void WorkQueue::serve() {
  const ThreadCount team(threads_);
  // By default Linux may end a sleep 50 us late, which would lengthen every Hold.
  prctl(PR_SET_TIMERSLACK, 1UL);
  while (const Task task = take()) task();
}

/// Waking a thread takes tens of microseconds. Where no team needs the other cores, this one waits awake.
void WorkQueue::linger() const {
  if (threads_ == 1 || has_team_) return;
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  while (!wanted_ && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

void WorkQueue::sleep_until_needed() {
  std::unique_lock lock(mutex_);
  asleep_ = true;
  needed_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
  asleep_ = false;
}

/// Empty once the queue is closed and has run dry.
WorkQueue::Task WorkQueue::take() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty()) {
    only_brief_ = true;
    lock.unlock();
    linger();
    // OpenMP threads spin for milliseconds after a parallel region. That suits the gap between two ops,
    // but between batches it takes cores from other work, so the whole team sleeps here.
#pragma omp parallel if (has_team_)
    sleep_until_needed();
    lock.lock();
  }
  if (tasks_.empty()) return {};
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  wanted_ = closing_ || !tasks_.empty();
  return task;
}

}  // namespace hpinfer::kernels::host
