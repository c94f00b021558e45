#include "models/delay.hpp"

#include "models/graph_model.hpp"
#include "models/samples.hpp"

namespace hpinfer::models {
namespace {

Graph delay_graph(const TestSettings& settings) {
  Graph graph(static_cast<std::size_t>(settings.payload_bytes), 1, 1);
  graph.add("hold", kernels::Hold{settings.service_time_ms / 1000});
  return graph;
}

class Delay final : public GraphModel {
 public:
  explicit Delay(const TestSettings& settings)
      : GraphModel(delay_graph(settings), WeightSource(settings.seed)),
        key_(kernels::random_key(settings.seed, "payload")) {}

  [[nodiscard]] double latency_bound_ms() const override { return 100; }
  [[nodiscard]] std::vector<std::byte> sample(int index) const override {
    return random_bytes(key_.with(index), max_input_bytes());
  }
  [[nodiscard]] std::vector<std::vector<std::byte>> check_samples() const override { return {}; }

 private:
  kernels::RandomKey key_;
};

}  // namespace

std::unique_ptr<Model> make_delay(const TestSettings& settings) { return std::make_unique<Delay>(settings); }

}  // namespace hpinfer::models
