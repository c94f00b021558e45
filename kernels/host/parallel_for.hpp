#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

namespace hpinfer::kernels::host {

/// Calls `body(i)` for i in [0, count) on the OpenMP threads, each taking the next i when it is free.
/// An exception reaches the caller, where one that left a bare OpenMP loop would end the process.
template <class Body>
void parallel_for(std::int64_t count, const Body& body) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic)
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      body(i);
    } catch (...) {
#pragma omp critical(parallel_for_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

/// Calls `body(first, end)` for the spans of `size` that cover [0, count). A lone span wakes no other thread.
template <class Body>
void parallel_spans(std::int64_t count, std::int64_t size, const Body& body) {
  if (count <= size) return body(0, count);
  parallel_for((count + size - 1) / size,
               [&](std::int64_t span) { body(span * size, std::min((span + 1) * size, count)); });
}

/// Calls `body(i, next)` for i in [0, count) on up to `threads` threads. `next` is the i that the same thread
/// will take next, so that it can prefetch for it; after its last one, `next` is `count` or more.
template <class Body>
void parallel_ahead(std::int64_t count, std::int64_t threads, const Body& body) {
  std::atomic<std::int64_t> unclaimed = threads;
  parallel_spans(std::min(count, threads), 1, [&](std::int64_t first, std::int64_t /*end*/) {
    for (std::int64_t i = first; i < count;) {
      const std::int64_t next = unclaimed.fetch_add(1, std::memory_order_relaxed);
      body(std::exchange(i, next), next);
    }
  });
}

/// Calls `body(row)` for rows of about `width` cheap steps each, in tasks that are worth a thread's while.
template <class Body>
void parallel_rows(std::int64_t rows, std::int64_t width, const Body& body) {
  constexpr std::int64_t task_steps = 16384;
  parallel_spans(rows, 1 + task_steps / (width + 1), [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) body(row);
  });
}

}  // namespace hpinfer::kernels::host
