#include <algorithm>
#include <cmath>

#include "plan/user_conf.hpp"
#include "tests/fuzz/target.hpp"

namespace hpinfer::fuzz {
namespace {

using records::Scenario;

void run(std::string_view input, const std::filesystem::path& /*scratch*/) {
  plan::UserConf conf("user.conf", input);
  for (const std::string model : {"bert-large", "llama3.1-8b"}) {
    for (const Scenario scenario : {Scenario::offline, Scenario::server, Scenario::multi_stream}) {
      records::TestSettings test{.model = model, .scenario = scenario};
      for (const auto& [key, entry] : conf.settings_for(test, model != "bert-large").entries) {
        require(key->scope.holds(test), "a key was set for a test that it does not apply to");
        key->field.read(test, entry.values.at(0).text);
      }
      require(std::isfinite(test.duration_s) && test.duration_s > 0 && test.rate_per_s.value_or(1) > 0,
              "a setting is out of range");
    }
  }
  for (const std::string& warning : conf.warnings()) {
    require(
        std::ranges::none_of(warning, [](unsigned char letter) { return letter < ' ' && letter != '\t'; }),
        "a warning has a control character");
  }
}

const Registration registration(
    {.name = "user-conf",
     .examples = {"# note\nbert.Server.target_qps = 1900\n*.*.min_duration = "
                  "60000\r\n*.Offline.min_query_count=6e5 # x\n",
                  "llama3.1-8b.Server.ttft_latency = 2000\n*.Server.target_latency = 10\n*.*.mode = 3\n",
                  "*.*.use_token_latencies = 1\n*.Server.tpot_latency = 40\n*.Server.target_qps = 0.5"},
     .words = {"=", " = ", "#", ".", "*", "\r", "\n", "\t", "\ufeff", "Server", "MultiStream", "mode", "0x",
               "_"},
     .run = run});

}  // namespace
}  // namespace hpinfer::fuzz
