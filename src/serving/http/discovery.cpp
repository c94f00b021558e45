#include "serving/http/discovery.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "records/errors.hpp"
#include "records/text.hpp"
#include "results/text_layout.hpp"
#include "serving/http/connections.hpp"
#include "serving/http/json_reply.hpp"

namespace hpinfer::serving::http {
namespace {

using records::folded;
using records::last_part;
using records::Protocol;
using Names = std::vector<std::string>;

std::string without_suffix(std::string text, std::string_view suffix) {
  if (text.ends_with(suffix)) text.resize(text.size() - suffix.size());
  return text;
}

std::string text_in(const Json& object, std::string_view name) {
  return std::string(text_of(member(object, name)));
}

Names names_in(const Json& list, const char* key) {
  Names names;
  for (const Json& item : items_of(list))
    names.emplace_back(text_of(item.is_string() ? item : member(item, key)));
  return names;
}

/// 0 if it is none. TensorFlow writes its sizes as text.
std::int64_t size_from(const Json& value) {
  const Json number = value.is_string() ? parse_json(text_of(value)) : value;
  return number.is_number_integer() ? number.get<std::int64_t>() : 0;
}

std::string kserve_type(const std::string& tensorflow_type) {
  const std::map<std::string, std::string> others{{"DT_FLOAT", "FP32"},
                                                  {"DT_DOUBLE", "FP64"},
                                                  {"DT_HALF", "FP16"},
                                                  {"DT_BFLOAT16", "BF16"},
                                                  {"DT_STRING", "BYTES"}};
  if (others.contains(tensorflow_type)) return others.at(tensorflow_type);
  return tensorflow_type.starts_with("DT_") ? tensorflow_type.substr(3) : tensorflow_type;
}

class Discovery {
 public:
  Discovery(const Enquiry& enquiry, const Access& access, const std::function<void()>& heartbeat)
      : enquiry_(enquiry),
        access_(access),
        heartbeat_(heartbeat),
        call_(access),
        connections_(enquiry.timeout_s) {}

  ServerInfo run() {
    if (enquiry_.protocol == Protocol::kserve) ask_kserve();
    if (enquiry_.protocol == Protocol::tf_serving) ask_tf_serving();
    if (asks_for_text()) ask_openai();
    info_.software = access_.quote(info_.software);
    return info_;
  }

 private:
  [[nodiscard]] bool asks_for_chats() const { return enquiry_.protocol == Protocol::openai_chat; }
  [[nodiscard]] bool asks_for_text() const {
    return enquiry_.protocol == Protocol::openai || asks_for_chats();
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(fmt::format("{}: {}", enquiry_.url, access_.quote(problem)));
  }

  /// `advice` is for a server that has no such page. It would not help where the page is elsewhere, or
  /// broken.
  [[noreturn]] void refuse_for_missing_page(std::string_view advice) const {
    if (!redirect_.empty())
      refuse("redirects are not followed, so give the address that answers. " + redirect_);
    if (call_.status() >= 500) refuse("it failed to say what it serves. " + missing_);
    refuse(fmt::format("{}. {}", advice, missing_));
  }

  /// Null if the server has no such page, and `missing_` then says how it answered.
  Json fetch(const std::string& url, bool by_post = false) {
    call_.body = "{}";
    if (!by_post) redirect_.clear();
    if (by_post) {
      call_.post({.request_url = url});
    } else {
      call_.get(url);
    }
    connections_.complete(call_, heartbeat_);
    try {
      call_.require_success();
    } catch (const Failure& failure) {
      if (failure.kind == "tls")
        refuse(fmt::format("to trust a certificate of your own, name its file in SSL_CERT_FILE. {}",
                           failure.what()));
      if (!failure.kind.starts_with("http-"))
        refuse(fmt::format("no answer ({}): {}", failure.kind, failure.what()));
      const int status = call_.status();
      missing_ = fmt::format("HTTP {} from {}: {}", status, url, failure.what());
      // A gateway may let only some pages through, and the repository's is not needed.
      if ((status == 401 || status == 403) && !by_post) {
        refuse(fmt::format(access_.has_token() ? fmt::runtime("the token in {} was refused. {}")
                                               : fmt::runtime("it wants a token; set {}. {}"),
                           Access::token_variable, missing_));
      }
      if (status / 100 == 3) redirect_ = missing_;
      if (status == 503) refuse("it is not ready. " + missing_);
      return {};
    }
    missing_ = fmt::format("{} gave: {}", url, call_.reply());
    return parse_json(call_.reply());
  }

  /// Sets the server's base URL, and the model's if the user gave that.
  void split_url(const std::string& version, std::string_view action) {
    const std::string url = without_suffix(without_suffix(enquiry_.url, "/"), action);
    const std::string models = version + "/models/";
    const std::size_t found = url.find(models);
    base_ = found == std::string::npos ? without_suffix(without_suffix(url, version + "/models"), version)
                                       : url.substr(0, found);
    if (found == std::string::npos) return;
    model_url_ = url;
    const std::size_t name = found + models.size();
    info_.model = url.substr(name, url.find('/', name) - name);
  }

  [[nodiscard]] std::string listing() const {
    return offered_.empty() ? "" : fmt::format("; it has {}", fmt::join(offered_, ", "));
  }

  void choose_model() {
    const std::string& wanted = enquiry_.model;
    info_.model = wanted;
    if (std::ranges::count(offered_, wanted) > 0 || enquiry_.model_is_exact) return;
    const auto alike = std::ranges::find_if(offered_, [&](const std::string& name) {
      return folded(last_part(name)) == folded(last_part(wanted));
    });
    if (alike != offered_.end()) {
      info_.model = *alike;
    } else if (offered_.size() == 1) {
      info_.model = offered_.front();
    } else if (wanted.empty() || !offered_.empty()) {
      if (offered_.empty()) refuse_for_missing_page("say which model, with --served-model");
      refuse("say which model, with --served-model" + listing());
    } else if (!asks_for_text()) {
      info_.model = last_part(wanted);
    }
  }

  void add_input(const std::string& name, const std::string& type, const Shape& shape) {
    const auto element = element_named(type);
    if (!element || name != results::printable(name) ||
        std::ranges::any_of(shape, [](std::int64_t size) { return size == 0 || size < -1; }))
      refuse(
          fmt::format("give --tensors, as its input {} is {} of [{}]", name, type, fmt::join(shape, ", ")));
    info_.inputs.push_back({access_.without_token(name), *element, shape});
  }

  void require_inputs() const {
    if (!info_.inputs.empty()) return;
    refuse_for_missing_page(fmt::format(
        "it does not say what {} takes; give --tensors, as in image:FP32:-1x3x224x224", info_.model));
  }

  /// Triton's metadata has only -1 for it. Other servers lack the page, and a gateway may keep it closed.
  void ask_largest_batch() {
    call_.get(model_url_ + "/config");
    connections_.complete(call_, heartbeat_);
    if (call_.status() != 200) return;
    const std::int64_t largest = size_from(member(parse_json(call_.reply()), "max_batch_size"));
    if (largest > 0 && std::in_range<int>(largest)) info_.largest_batch = static_cast<int>(largest);
  }

  void ask_kserve() {
    split_url("/v2", "/infer");
    const Json server = fetch(base_ + "/v2");
    info_.software = text_in(server, "name") + ' ' + text_in(server, "version");
    info_.offers_binary =
        std::ranges::count(names_in(member(server, "extensions"), ""), "binary_tensor_data") > 0;
    if (model_url_.empty()) {
      offered_ = names_in(member(fetch(base_ + "/v2/models"), "models"), "name");
      if (offered_.empty()) offered_ = names_in(fetch(base_ + "/v2/repository/index", true), "name");
      offered_.erase(std::ranges::unique(offered_).begin(), offered_.end());  // Triton lists each version
      choose_model();
      model_url_ = base_ + "/v2/models/" + escaped_for_url(info_.model);
    }
    info_.request_url = model_url_ + "/infer";
    ask_largest_batch();
    if (!enquiry_.wants_inputs) return;
    const Json model = fetch(model_url_);
    if (!model.is_object())
      refuse_for_missing_page(
          fmt::format("no model {}; name it with --served-model{}", info_.model, listing()));
    for (const Json& input : items_of(member(model, "inputs"))) {
      Shape shape;
      for (const Json& size : items_of(member(input, "shape"))) shape.push_back(size_from(size));
      add_input(text_in(input, "name"), text_in(input, "datatype"), shape);
    }
    require_inputs();
  }

  void ask_tf_serving() {
    split_url("/v1", ":predict");
    if (model_url_.empty()) {
      offered_ = names_in(member(fetch(base_ + "/v1/models"), "models"), "name");
      choose_model();
      model_url_ = base_ + "/v1/models/" + escaped_for_url(info_.model);
    }
    info_.request_url = model_url_ + ":predict";
    const Json model = fetch(model_url_ + "/metadata");
    if (!enquiry_.wants_inputs) return;
    const Json& signatures = member(member(member(model, "metadata"), "signature_def"), "signature_def");
    for (const auto& [name, input] : members_of(member(member(signatures, "serving_default"), "inputs"))) {
      const Json& declared = member(input, "tensor_shape");
      if (member(declared, "unknown_rank") == Json(true))
        refuse(fmt::format("give --tensors, as its input {} has no shape", name));
      Shape shape;
      for (const Json& dimension : items_of(member(declared, "dim")))
        shape.push_back(size_from(member(dimension, "size")));
      add_input(name, kserve_type(text_in(input, "dtype")), shape);
    }
    require_inputs();
  }

  void ask_openai() {
    const std::string url = without_suffix(enquiry_.url, "/");
    if (url.ends_with("/chat/completions") && !asks_for_chats())
      refuse(
          "the protocol openai uses /v1/completions; use --protocol openai-chat, or give the URL up to /v1");
    base_ = without_suffix(without_suffix(without_suffix(url, "/chat/completions"), "/completions"), "/v1") +
            "/v1";
    info_.openai_base_url = base_;
    info_ = asks_for_chats() ? info_.for_chats() : info_.for_completions();
    const Json list = fetch(base_ + "/models");
    // It closes the connection after every stream, though its headers promise to keep it.
    info_.keeps_connections = call_.header("Server") != "llama.cpp";
    const Json& models = member(list, "data");
    offered_ = names_in(models, "id");
    choose_model();
    if (offered_.empty()) return;
    const auto place = std::ranges::find(offered_, info_.model) - offered_.begin();
    const Json& model = items_of(models)[place < std::ssize(offered_) ? place : 0];
    info_.software = text_in(model, "owned_by");
    const std::int64_t vocabulary = size_from(member(member(model, "meta"), "n_vocab"));
    if (vocabulary > 0 && vocabulary < 100'000'000) info_.vocabulary = static_cast<int>(vocabulary);
  }

  const Enquiry& enquiry_;
  const Access& access_;
  const std::function<void()>& heartbeat_;
  Call call_;
  Connections connections_;
  ServerInfo info_;
  std::string base_;
  std::string model_url_;
  Names offered_;
  std::string missing_;
  std::string redirect_;  ///< of the last page
};

}  // namespace

ServerInfo ServerInfo::for_chats() const {
  ServerInfo other = *this;
  other.request_url = openai_base_url + "/chat/completions";
  other.chat = chat.value_or(ChatDialect{});
  return other;
}

ServerInfo ServerInfo::for_completions() const {
  ServerInfo other = *this;
  other.request_url = openai_base_url + "/completions";
  other.chat.reset();
  return other;
}

ServerInfo discover(const Enquiry& enquiry, const Access& access, const std::function<void()>& heartbeat) {
  return Discovery(enquiry, access, heartbeat).run();
}

}  // namespace hpinfer::serving::http
