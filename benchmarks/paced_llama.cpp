// Preloaded into llama.cpp's server, it makes each step last a fixed time for its tokens, as a GPU's does.
// On shared cores the server's own speed wanders by a fifth, which would hide how two clients differ.
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <thread>

/// The layout of `llama_batch`.
struct LlamaBatch {  // NOLINT(misc-use-internal-linkage): an exported function takes it
  std::int32_t tokens;
  std::array<void*, 6> arrays;
};

// NOLINTNEXTLINE(misc-use-internal-linkage)
extern "C" std::int32_t llama_decode(void* context, LlamaBatch batch) {
  static auto* const decode = reinterpret_cast<decltype(&llama_decode)>(dlsym(RTLD_NEXT, "llama_decode"));
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(25) +
                   batch.tokens * std::chrono::microseconds(400);
  const std::int32_t status = decode(context, batch);
  std::this_thread::sleep_until(end);
  return status;
}
