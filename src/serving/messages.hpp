// What a server tells its clients.
#pragma once

#include <cstdint>
#include <vector>

namespace hpinfer::serving {

struct Timing {
  std::int64_t sent_ns = 0;      ///< from the request's header, on the client's clock
  std::int64_t received_ns = 0;  ///< on the server's clock
  std::int64_t computed_ns = 0;  ///< likewise
  std::int64_t copy_in_ns = 0;
  std::int64_t compute_ns = 0;
};

/// For consecutive samples of one message that ran in one batch.
struct Answer {
  int batch = 0;
  std::int64_t first_id = 0;
  Timing timing;
  std::vector<std::uint64_t> checksums;
  std::vector<float> outputs;
};

/// What one step of a language model gave for one client.
struct TokenAnswer {
  struct Token {
    std::int64_t id = 0;
    std::int32_t token = 0;
  };
  struct End {
    std::int64_t id = 0;
    Timing timing;
    std::uint64_t checksum = 0;       ///< of the prompt and the tokens fed back, as the model read them
    std::vector<float> logits;        ///< a check sample's
    std::vector<std::int16_t> picks;  ///< likewise, if the router made them: as in `engine::RoutedSample`
  };
  int batch = 0;
  std::vector<Token> tokens;
  std::vector<End> ends;
};

}  // namespace hpinfer::serving
