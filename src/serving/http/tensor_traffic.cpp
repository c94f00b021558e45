// Requests of tensors, for KServe and TensorFlow Serving.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "serving/http/reply_audit.hpp"
#include "serving/http/server_timing.hpp"
#include "serving/http/tensor_answers.hpp"
#include "serving/http/tensor_samples.hpp"
#include "serving/http/traffic.hpp"

namespace hpinfer::serving::http {
namespace {

constexpr int most_pooled_samples = 1024;
constexpr std::size_t most_pooled_bytes = 256'000'000;

struct Prepared {
  Sample tensors;
  int index = 0;  ///< what it was made from
  std::size_t tokens = 0;
  double flops = 0;
};

class TensorTraffic final : public Traffic {
 public:
  TensorTraffic(Setup given, const std::vector<TensorSpec>& inputs)
      : setup(std::move(given)),
        samples(inputs, setup.settings, setup.model, setup.dataset),
        answers(setup.model, setup.expected) {
    if (!setup.expected.empty()) {
      for (const auto& check_sample : setup.model->check_samples())
        check_samples_.push_back({samples.convert(check_sample), -1, check_sample.size() / 4,
                                  setup.model->flops(check_sample.size())});
    }
    if (!setup.settings.for_accuracy()) fill_pool();
  }

  std::unique_ptr<Request> make_request() override;
  [[nodiscard]] int check_samples() const override { return static_cast<int>(check_samples_.size()); }
  [[nodiscard]] std::string_view prediction_kind() const override { return answers.prediction_kind(); }

  /// `fresh` holds a sample that has to be made now.
  const Prepared& take(const Pick& pick, Prepared& fresh, models::InputTimes& times) const {
    if (pick.check_sample >= 0) return check_samples_[pick.check_sample];
    if (setup.settings.for_accuracy()) return fresh = prepare(static_cast<int>(pick.sample), times);
    const Prepared& pooled =
        pool_[(pick.sample + std::ssize(pool_) * setup.rank / setup.ranks) % std::ssize(pool_)];
    return setup.settings.preprocess == records::Preprocess::timed ? fresh = prepare(pooled.index, times)
                                                                   : pooled;
  }

  Setup setup;
  TensorSamples samples;
  TensorAnswers answers;

 private:
  [[nodiscard]] Prepared prepare(int index, models::InputTimes& times) const {
    Prepared sample{samples.make(index, times), index};
    if (setup.model == nullptr) return sample;
    std::size_t bytes = setup.model->max_input_bytes();
    if (answers.prediction_kind() == "span") {
      bytes = setup.dataset != nullptr ? 4 * setup.dataset->lines()->samples[index].tokens.size()
                                       : setup.model->sample(index).size();
    }
    sample.tokens = bytes / 4;
    sample.flops = setup.model->flops(bytes);
    return sample;
  }

  void fill_pool() {
    models::InputTimes untimed;
    std::size_t bytes = 1;
    for (const Tensor& tensor : prepare(0, untimed).tensors) bytes += tensor.data.size();
    int room = static_cast<int>(std::clamp<std::size_t>(most_pooled_bytes / bytes, 1, most_pooled_samples));
    if (setup.dataset != nullptr) room = std::min(room, setup.dataset->size());
    for (int place = 0; place < room; ++place) {
      pool_.push_back(
          prepare(setup.dataset != nullptr ? setup.dataset->sample_at(place, room) : place, untimed));
      setup.heartbeat();
    }
  }

  std::vector<Prepared> check_samples_;
  std::vector<Prepared> pool_;
};

class TensorCall final : public Request {
 public:
  explicit TensorCall(const TensorTraffic& traffic)
      : Request(traffic.setup.access), traffic_(traffic), batch_(traffic.samples.inputs().size()) {}

  void prepare(std::span<const Pick> picks, models::InputTimes& times) override {
    picks_ = picks;
    fresh_.resize(picks.size());
    samples_.clear();
    for (std::size_t index = 0; index < picks.size(); ++index)
      samples_.push_back(&traffic_.take(picks[index], fresh_[index], times));
  }

  void pack(const ServerInfo& server, std::int64_t id) override {
    id_ = id;
    server_ = &server;
    for (std::size_t input = 0; input < batch_.size(); ++input) stack(input);
    const models::Dataset* const dataset = traffic_.setup.dataset;
    const TensorRequest request{traffic_.samples.inputs(), batch_, id,
                                settings().encoding == records::Encoding::binary,
                                dataset == nullptr || dataset->images() == nullptr};
    std::optional<std::size_t> json_bytes;
    if (is_kserve()) {
      json_bytes = write_kserve(request, call.body);
    } else {
      write_tf_serving(request, call.body);
    }
    call.post(server, json_bytes);
  }

  Reply unpack() override {
    const TensorReply tensors =
        is_kserve() ? read_kserve(call.reply(), call.header("Inference-Header-Content-Length"))
                    : read_tf_serving(call.reply());
    const auto for_each_sample = [&](const Output& output) {
      return output.elements > 0 && output.elements % picks_.size() == 0;
    };
    if (std::ranges::none_of(tensors.outputs, for_each_sample))
      throw Failure("wrong-shape",
                    fmt::format("no output has a row for each of the {} samples", picks_.size()));
    Reply reply{.wrong_id = tensors.id && *tensors.id != std::to_string(id_),
                .server_ms = inference_ms(call)};
    audit_model(tensors.model, *server_, reply);
    for (std::size_t index = 0; index < picks_.size(); ++index) {
      reply.flops += samples_[index]->flops;
      const int check_sample = picks_[index].check_sample;
      if (check_sample < 0 && !settings().for_accuracy()) continue;
      const Shape& shape = batch_.front().shape;
      const auto answer =
          traffic_.answers.answer(tensors, {index, picks_.size(), samples_[index]->tokens,
                                            shape.empty() ? 0 : static_cast<std::size_t>(shape.back())});
      if (check_sample >= 0)
        reply.output_errors.push_back(traffic_.answers.output_error(check_sample, answer));
      if (settings().for_accuracy()) reply.predictions.push_back(traffic_.answers.prediction(answer));
    }
    return reply;
  }

 private:
  [[nodiscard]] const TestSettings& settings() const { return traffic_.setup.settings; }
  [[nodiscard]] bool is_kserve() const { return settings().protocol == records::Protocol::kserve; }

  /// Only tokens differ in length, and zeros pad them to the longest.
  void stack(std::size_t input) {
    const TensorSpec& spec = traffic_.samples.inputs()[input];
    const auto bytes_of = [&](const Prepared* sample) { return sample->tensors[input].data.size(); };
    const Tensor& longest = std::ranges::max(samples_, {}, bytes_of)->tensors[input];
    Tensor& all = batch_[input];
    all.shape.assign(spec.batched() ? 1 : 0, std::ssize(samples_));
    all.shape.insert(all.shape.end(), longest.shape.begin(), longest.shape.end());
    all.data.clear();
    for (const Prepared* sample : samples_) {
      all.data += sample->tensors[input].data;
      if (spec.element != Element::bytes) all.data.append(longest.data.size() - bytes_of(sample), '\0');
    }
  }

  const TensorTraffic& traffic_;
  std::span<const Pick> picks_;
  std::vector<Prepared> fresh_;
  std::vector<const Prepared*> samples_;
  std::vector<Tensor> batch_;
  const ServerInfo* server_ = nullptr;
  std::int64_t id_ = 0;
};

std::unique_ptr<Request> TensorTraffic::make_request() { return std::make_unique<TensorCall>(*this); }

}  // namespace

std::unique_ptr<Traffic> make_tensor_traffic(Traffic::Setup setup, const std::vector<TensorSpec>& inputs) {
  return std::make_unique<TensorTraffic>(std::move(setup), inputs);
}

}  // namespace hpinfer::serving::http
