// Puts the paced backend in the place of CUDA's. PACED_BATCH_MS is the fixed cost of a batch.
#include "engine/engine.hpp"
#include "job/provenance.hpp"
#include "kernels/bandwidth/read_bandwidth.hpp"
#include "probes/probes.hpp"
#include "serving/service.hpp"
#include "tests/rehearsal/paced_backend.hpp"
#include "tests/rehearsal/paced_device.hpp"
#include "tests/rehearsal/roofline.hpp"
#include "tests/rehearsal/virtual_clock.hpp"
#include "tests/system/planted.hpp"

namespace hpinfer {

std::string_view job::simulation() { return "a rehearsal at a GPU's pace"; }

// NOLINTBEGIN(misc-use-internal-linkage)

PLANT(visible_gpus, "_ZN7hpinfer7kernels12visible_gpusEv", decltype(kernels::visible_gpus));
kernels::GpuSurvey planted_visible_gpus() { return {.gpus = {rehearsal::paced_gpu()}}; }

PLANT(open_cuda, "_ZN7hpinfer7kernels9open_cudaEi", decltype(kernels::open_cuda));
std::unique_ptr<kernels::Backend> planted_open_cuda(int /*ordinal*/) {
  int ranks = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > 1) throw kernels::BadSetting("the rehearsal has one rank, since each would have its own time");
  const std::string overhead_ms = setting("PACED_BATCH_MS");
  return rehearsal::open_paced(1e-3 * (overhead_ms.empty() ? 0.6 : std::stod(overhead_ms)));
}

PLANT(host_outputs,
      "_ZN7hpinfer6engine12host_outputsERKNS_6models5ModelESt4spanIKSt6vectorISt4byteSaIS7_"
      "EELm18446744073709551615EEiRKSt8functionIFvvEEbRKNS0_13SharedExpertsERKSt3mapINSt7__cxx1112basic_"
      "stringIcSt11char_traitsIcESaIcEEENS1_7NodeFitESt4lessISQ_ESaISt4pairIKSQ_SR_EEE",
      decltype(engine::host_outputs));
std::vector<std::vector<float>> planted_host_outputs(const models::Model& model,
                                                     std::span<const std::vector<std::byte>> samples,
                                                     int /*threads*/, const engine::Heartbeat& /*heartbeat*/,
                                                     bool /*fp8_weights*/,
                                                     const engine::SharedExperts& /*shared*/,
                                                     const models::Fit& /*fit*/) {
  std::vector<std::vector<float>> outputs;
  for (const auto& sample : samples) outputs.push_back(rehearsal::made_up_outputs(model, sample));
  return outputs;
}

// These two check real values, which the emulated GPUs have.

PLANT(read_bandwidth, "_ZN7hpinfer7kernels22measure_read_bandwidthERNS0_7BackendE",
      decltype(kernels::measure_read_bandwidth));
double planted_read_bandwidth(kernels::Backend& /*backend*/) { return rehearsal::memory_bytes_per_s; }

PLANT(gemm, "_ZN7hpinfer6probes12measure_gemmERNS0_7SessionE", decltype(probes::measure_gemm));
probes::Measurements planted_gemm(probes::Session& session) {
  rehearsal::sleep_until(rehearsal::now_s() + session.settings.duration_s);
  return {.rows = {{.figure = records::ProbeFigure::gemm_fp16,
                    .tflop_per_s = rehearsal::gemm_flops_per_s * 1e-12,
                    .checked = 1}}};
}

/// A spinning loop takes no virtual time, so each of its turns is given that of a busy host's.
PLANT(serve,
      "_ZN7hpinfer7serving5serveERNS0_6ClientEPNS0_6ServerERNS0_8ExchangeERKNS0_4NapsERKNS0_8ObserverE",
      decltype(serving::serve));
void planted_serve(serving::Client& client, serving::Server* server, serving::Exchange& exchange,
                   const serving::Naps& /*naps*/, const serving::Observer& observer) {
  class PacedServer final : public serving::Server {
   public:
    explicit PacedServer(Server& server) : server_(server) {}

    bool step() override {
      constexpr double turn_s = 100e-6;
      rehearsal::sleep_until(rehearsal::now_s() + turn_s);
      return server_.step();
    }
    bool computing() const override { return server_.computing(); }
    void nap(double seconds) override { server_.nap(seconds); }
    bool finish() override { return server_.finish(); }

   private:
    Server& server_;
  } paced(*server);
  real_serve(client, &paced, exchange, {}, observer);
}

// NOLINTEND(misc-use-internal-linkage)

}  // namespace hpinfer
