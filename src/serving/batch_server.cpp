#include "serving/batch_server.hpp"

#include <algorithm>

namespace hpinfer::serving {

using collectives::now_ns;

bool BatchServer::step() {
  bool worked = false;
  while (auto delivery = exchange_.take_delivery()) {
    queued_ += static_cast<int>(delivery->header.sample_bytes.size());
    if (counts_.counting) counts_.input_bytes += static_cast<std::int64_t>(delivery->payload.size());
    waiting_.push_back(std::move(*delivery));
  }
  if (computing()) {
    if (const auto answers = setup_.engine.poll()) {
      finish_batch(*answers);
      worked = true;
    } else {
      check_device_moves(front_began_awake_ns_, setup_.timeout_s);
    }
  }
  for (; batch_is_due(); worked = true) start_batch();
  return worked;
}

double BatchServer::running_for_s() const { return static_cast<double>(now_ns() - front_began_ns_) * 1e-9; }

bool BatchServer::batch_is_due() const {
  const double expected_s = computing() ? setup_.curve.seconds(running_.front().samples) : 0;
  const double lead_s = 0.05 * expected_s + setup_.nap_s + queued_ * sample_copy_s_;
  return should_start_batch(queued_, setup_.largest_batch, static_cast<int>(running_.size()),
                            expected_s - running_for_s(), lead_s);
}

BatchServer::Part BatchServer::take_part(std::size_t most_samples) {
  Delivery& delivery = waiting_.front();
  const auto left = std::span(delivery.header.sample_bytes).subspan(taken_from_front_);
  Part part{.client = delivery.client,
            .first_id = delivery.header.first_id + static_cast<std::int64_t>(taken_from_front_),
            .samples = std::min(left.size(), most_samples),
            .timing = {.sent_ns = delivery.header.sent_ns, .received_ns = delivery.received_ns},
            .completes_delivery = left.size() <= most_samples,
            .apart = delivery.header.apart};
  std::size_t bytes = 0;
  for (const std::uint32_t size : left.first(part.samples)) {
    bytes += size;
    part.output_floats += setup_.model.output_floats(size);
  }
  part.sample_bytes.assign(left.begin(), left.begin() + static_cast<std::ptrdiff_t>(part.samples));
  part.payload = delivery.payload.first(bytes);
  delivery.payload = delivery.payload.subspan(bytes);
  taken_from_front_ = part.completes_delivery ? 0 : taken_from_front_ + part.samples;
  if (part.completes_delivery) waiting_.pop_front();
  return part;
}

void BatchServer::start_batch() {
  if (!computing()) {
    front_began_ns_ = now_ns();
    front_began_awake_ns_ = collectives::awake_ns();
  }
  Running& running = running_.emplace_back(Running{.samples = std::min(queued_, setup_.largest_batch)});
  for (std::size_t room = running.samples; room > 0; room -= running.parts.back().samples)
    running.parts.push_back(take_part(room));
  // A client's messages lie end to end, so they go to the device as one copy.
  std::ranges::sort(running.parts, {},
                    [](const Part& part) { return std::pair(part.client, part.first_id); });
  engine::Batch batch;
  for (const Part& part : running.parts) {
    batch.pieces.push_back(part.payload);
    batch.sample_bytes.insert(batch.sample_bytes.end(), part.sample_bytes.begin(), part.sample_bytes.end());
  }
  queued_ -= running.samples;
  setup_.engine.submit(batch);
}

void BatchServer::finish_batch(const engine::Answers& answers) {
  front_began_ns_ = now_ns() - to_ns(answers.copy_out_s);
  front_began_awake_ns_ = collectives::awake_ns();
  const Running& running = running_.front();
  sample_copy_s_ = answers.copy_in_s / running.samples;
  auto checksums = answers.checksums.begin();
  auto outputs = answers.outputs.begin();
  for (const Part& part : running.parts) {
    const auto samples = static_cast<std::ptrdiff_t>(part.samples);
    const auto floats = static_cast<std::ptrdiff_t>(part.output_floats);
    Answer answer{.batch = running.samples,
                  .first_id = part.first_id,
                  .timing = part.timing,
                  .checksums = {checksums, checksums + samples},
                  .outputs = {outputs, outputs + floats}};
    checksums += samples;
    outputs += floats;
    answer.timing.computed_ns = front_began_ns_;
    answer.timing.copy_in_ns = to_ns(answers.copy_in_s);
    answer.timing.compute_ns = to_ns(answers.compute_s);
    if (part.completes_delivery) exchange_.served(part.client);
    exchange_.answer(part.client, answer);
    if (!part.apart && counts_.counting) counts_.samples += samples;
  }
  if (counts_.counting) {
    counts_.batched += running.samples;
    counts_.busy_ns += to_ns(answers.compute_s);
    ++counts_.batches;
  }
  running_.pop_front();
}

}  // namespace hpinfer::serving
