// Each server answers whole samples, in the order in which they were sent.
#include <algorithm>
#include <deque>

#include "serving/answer_reader.hpp"

namespace hpinfer::serving {
namespace {

class BatchReader final : public AnswerReader {
 public:
  explicit BatchReader(const Setup& setup) : setup_(setup), owed_(setup.ledger.servers.size()) {}

  void expect(int server, const SentSample& sample) override { owed_[server].push_back(sample); }

  int read(int server, std::span<const std::byte> message) override {
    const std::int64_t now = collectives::now_ns();
    const auto answer = records::decode<Answer>(message);
    ServerAccount& account = setup_.ledger.servers[server];
    std::deque<SentSample>& owed = owed_[server];
    const std::size_t count = std::min(answer.checksums.size(), owed.size());
    account.wrong_ids += static_cast<std::int64_t>(answer.checksums.size() - count);
    std::span<const float> outputs = answer.outputs;
    for (std::size_t index = 0; index < count; ++index, owed.pop_front()) {
      const SentSample& sent = owed.front();
      const models::SamplePool::Entry& sample = setup_.pool[sent.pool_index];
      const auto output = outputs.first(std::min(sample.output_floats, outputs.size()));
      outputs = outputs.subspan(output.size());
      if (answer.first_id + static_cast<std::int64_t>(index) != sent.id) ++account.wrong_ids;
      if (answer.checksums[index] != sample.checksum) ++account.wrong_checksums;
      if (sample.check_sample >= 0) account.add_check(setup_.check.output_error(sample.check_sample, output));
      if (setup_.feed != nullptr) setup_.feed->keep_outputs(sent.pool_index, output);
      if (!sent.apart && setup_.ledger.counting()) account.flops += sample.flops;
      if (!sent.apart && (sent.id + 1) % setup_.request_samples == 0) {
        setup_.ledger.record({.server = server,
                              .request = sent.id / setup_.request_samples,
                              .batch = answer.batch,
                              .scheduled_ns = sent.scheduled_ns,
                              .picked_ns = sent.picked_ns,
                              .answered_ns = now,
                              .timing = answer.timing,
                              .input_times = sent.input_times});
      }
      if (sent.ends_message) setup_.exchange.answered(server);
    }
    return static_cast<int>(count);
  }

 private:
  Setup setup_;
  std::vector<std::deque<SentSample>> owed_;
};

}  // namespace

std::unique_ptr<AnswerReader> make_batch_reader(const AnswerReader::Setup& setup) {
  return std::make_unique<BatchReader>(setup);
}

}  // namespace hpinfer::serving
