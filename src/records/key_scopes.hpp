// The kinds of test that a key can apply to.
#pragma once

#include <filesystem>

#include "records/keys.hpp"

namespace hpinfer::records {

inline constexpr Scope all_tests{"all tests", [](const TestSettings&) { return true; }};
inline constexpr Scope model_tests{"tests of a model", [](const TestSettings& test) { return !test.probe; }};
inline constexpr Scope server_tests{
    "the server scenario", [](const TestSettings& test) { return test.scenario == Scenario::server; }};
inline constexpr Scope users_tests{"the users scenario",
                                   [](const TestSettings& test) { return test.scenario == Scenario::users; }};
inline constexpr Scope bounded_tests{"the server and users scenarios", [](const TestSettings& test) {
                                       return server_tests.holds(test) || users_tests.holds(test);
                                     }};
inline constexpr Scope trace_tests{"the replay of a trace",
                                   [](const TestSettings& test) { return test.replays_trace(); }};
inline constexpr Scope own_tests{"tests without outside servers",
                                 [](const TestSettings& test) { return !test.protocol; }};
inline constexpr Scope own_model_tests{
    "tests of a model without outside servers",
    [](const TestSettings& test) { return !test.probe && !test.protocol; }};
inline constexpr Scope delay_tests{
    "the delay model", [](const TestSettings& test) { return test.model == "delay" && !test.protocol; }};
inline constexpr Scope arithmetic_tests{
    "models other than delay, and the gemm and burn probes", [](const TestSettings& test) {
      return test.probe ? test.probe == Probe::gemm || test.probe == Probe::burn : !delay_tests.holds(test);
    }};
inline constexpr Scope language_tests{"language models", model_tests.holds, ModelKind::language};
inline constexpr Scope bounded_language_tests{"language models in the server and users scenarios",
                                              bounded_tests.holds, ModelKind::language};
inline constexpr Scope own_language_tests{"language models without outside servers", own_model_tests.holds,
                                          ModelKind::language};
inline constexpr Scope own_mixture_tests{"mixtures of experts without outside servers", own_model_tests.holds,
                                         ModelKind::mixture_of_experts};
inline constexpr Scope fp8_encoder_tests{
    "BERT models with the precision fp8, without outside servers",
    [](const TestSettings& test) { return own_model_tests.holds(test) && test.precision == Precision::fp8; },
    ModelKind::encoder};
inline constexpr Scope seeded_language_tests{
    "language models without inputs",
    [](const TestSettings& test) { return !test.probe && test.inputs.empty(); }, ModelKind::language};
inline constexpr Scope timed_tests{"tests in performance mode",
                                   [](const TestSettings& test) { return !test.for_accuracy(); }};
inline constexpr Scope timed_model_tests{
    "tests of a model in performance mode",
    [](const TestSettings& test) { return !test.probe && !test.for_accuracy(); }};
inline constexpr Scope labelled_tests{"accuracy mode",
                                      [](const TestSettings& test) { return test.for_accuracy(); }};
inline constexpr Scope image_tests{"a folder of images in performance mode", [](const TestSettings& test) {
                                     std::error_code absent;
                                     return !test.for_accuracy() &&
                                            std::filesystem::is_directory(test.inputs, absent);
                                   }};
inline constexpr Scope endpoint_tests{"outside servers",
                                      [](const TestSettings& test) { return test.protocol.has_value(); }};
inline constexpr Scope kserve_tests{
    "the kserve protocol", [](const TestSettings& test) { return test.protocol == Protocol::kserve; }};
inline constexpr Scope tensor_tests{"the kserve and tf-serving protocols", [](const TestSettings& test) {
                                      return test.protocol && !test.asks_servers_for_text();
                                    }};
inline constexpr Scope payload_tests{
    "the delay model, and tensors of an open size",
    [](const TestSettings& test) { return delay_tests.holds(test) || tensor_tests.holds(test); }};
inline constexpr Scope concurrent_tests{
    "the users scenario, and outside servers in offline and server", [](const TestSettings& test) {
      return users_tests.holds(test) ||
             (test.protocol && (test.scenario == Scenario::offline || test.scenario == Scenario::server));
    }};
inline constexpr Scope batched_tests{
    "tests of a model; with outside servers, to tensors in offline and multi-stream",
    [](const TestSettings& test) {
      return own_model_tests.holds(test) ||
             (tensor_tests.holds(test) &&
              (test.scenario == Scenario::offline || test.scenario == Scenario::multi_stream));
    }};

}  // namespace hpinfer::records
