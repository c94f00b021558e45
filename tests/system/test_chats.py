"""--protocol openai-chat, against a mock that behaves as the common servers are documented to."""

import json

import pytest
from mock_server import event

BRIEF = "--duration 0.3 --concurrency 2"
TEMPLATE_TOKENS = 20


def delta(**fields):
    return event({"choices": [{"delta": fields}]})


def chat(exchange, pieces=None, **counts):
    """Its tokenizer makes two tokens of a word. `pieces` are a token each."""
    request = exchange.seen.json
    if not exchange.path.endswith("/chat/completions"):
        return exchange.send({"error": "no such page"}, 404)
    wanted = request.get("max_tokens") or request["max_completion_tokens"]
    pieces = (pieces or [delta(content="word")] * wanted)[:wanted]
    words = sum(len(message["content"].split()) for message in request["messages"])
    counts = {"prompt_tokens": TEMPLATE_TOKENS + 2 * words, "completion_tokens": len(pieces)} | counts
    paced = [part for piece in pieces for part in (0.004, piece)]
    return exchange.stream(
        [
            delta(role="assistant", content=""),
            *paced,
            event({"choices": [], "usage": counts}),
            event("[DONE]"),
        ]
    )


def ask(run, server, options):
    return run(f"--endpoint {server.url} --protocol openai-chat {options}")


def test_a_seeded_prompt_comes_to_the_asked_length_by_the_servers_count(run, mock_server):
    server = mock_server(chat)
    job = ask(run, server, f"--input-tokens 200 --output-tokens 6 {BRIEF}")
    tokens = job.test["tokens"]
    assert (job.status, tokens["mean_input_tokens"], tokens["mean_output_tokens"]) == (0, 200, 6)
    assert job.test["endpoint"]["doubts"] == []
    # The event that only names the role is no token.
    assert job.test["ttft_ms"]["min"] >= 4
    prompts = [seen.json["messages"][0]["content"] for seen in server.seen]
    assert len({prompt[:80] for prompt in prompts}) == len(prompts) and server.seen[-1].json["ignore_eos"]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("counted_apart", [False, True])
def test_reasoning_counts_as_tokens(run, mock_server, field, counted_apart):
    pieces = [delta(**{field: "hmm"})] * 30 + [delta(content="yes")] * 2
    counts = {
        "completion_tokens": 2 if counted_apart else 32,
        "completion_tokens_details": {"reasoning_tokens": 30},
    }
    server = mock_server(lambda exchange: chat(exchange, pieces, **counts))
    test = ask(run, server, f"--output-tokens 32 {BRIEF}").test
    assert (test["tokens"]["mean_output_tokens"], test["endpoint"]["doubts"]) == (32, [])
    assert test["ttft_ms"]["mean"] < test["latency_ms"]["mean"] / 3


def test_a_server_that_ends_answers_early_is_measured_at_its_own_lengths(run, mock_server):
    server = mock_server(lambda exchange: chat(exchange, [delta(content="word")] * 5))
    job = ask(
        run, server, "--input-tokens 64 --output-tokens 100 --scenario users --concurrency 3 --duration 1"
    )
    test = job.test
    assert (test["endpoint"]["failed"], test["tokens"]["mean_output_tokens"]) == (0, 5)
    assert test["tokens_per_s"] == pytest.approx(3 * 5 / (test["latency_ms"]["mean"] / 1e3), rel=0.1)
    assert any("those that the servers gave: 64 tokens in and 5 out" in note for note in test["notes"])


@pytest.mark.parametrize("unknown", [{"ignore_eos"}, {"ignore_eos", "max_tokens"}])
def test_fields_that_a_server_refuses_are_left_out(run, mock_server, unknown):
    def strict(exchange):
        return (
            exchange.send({"error": "unknown field"}, 400)
            if unknown & set(exchange.seen.json)
            else chat(exchange)
        )

    job = ask(run, mock_server(strict), f"--output-tokens 3 {BRIEF}")
    assert (job.status, job.test["tokens"]["mean_output_tokens"]) == (0, 3)


def test_a_server_that_cuts_prompts_is_doubted(run, mock_server):
    def cutting(exchange):
        return chat(exchange, **({"prompt_tokens": 256} if len(exchange.seen.body) > 1000 else {}))

    test = ask(run, mock_server(cutting), f"--input-tokens 1000 --output-tokens 2 {BRIEF}").test
    assert [(row["kind"], row["example"]) for row in test["endpoint"]["doubts"]] == [
        ("prompt-count", "256 for 1000")
    ]


def test_the_wrong_protocol_is_recognised_at_the_start(run, mock_server):
    server = mock_server(chat)
    job = run(f"--endpoint {server.url} --protocol openai --duration 60")
    assert job.status == 2 and "use --protocol openai-chat" in job.messages[0]
    assert len(server.seen) < 5 and not job.file.exists()
    job = ask(run, mock_server(lambda exchange: exchange.send({"error": "no chat template"}, 400)), "")
    assert (
        job.status == 2
        and "use --protocol openai." in job.messages[0]
        and "no chat template" in job.messages[0]
    )


MESSAGES = [{"role": "system", "content": 'Say "é"'}, {"role": "user", "content": "Why?"}]
FILES = {
    "messages": json.dumps({"messages": MESSAGES, "max_tokens": 3}),
    "sharegpt": json.dumps(
        [
            {
                "id": "a",
                "conversations": [
                    {"from": "system", "value": 'Say "é"'},
                    {"from": "human", "value": "Why?"},
                    {"from": "gpt", "value": "So."},
                ],
            }
        ]
    ),
    "batch": json.dumps(
        {
            "custom_id": "1",
            "method": "POST",
            "url": "/v1/chat/completions",
            "body": {"model": "m", "messages": MESSAGES, "max_tokens": 3},
        }
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_a_files_messages_are_sent_as_they_are(run, mock_server, tmp_path, form):
    (tmp_path / "chats.json").write_text(FILES[form])
    server = mock_server(
        lambda exchange: chat(exchange, [delta(reasoning="hmm"), delta(content="So"), delta(content=".")])
    )
    job = ask(run, server, "--inputs chats.json --mode accuracy --predictions out.jsonl")
    assert job.status == 0 and server.seen[-1].json["messages"] == MESSAGES
    assert json.loads((tmp_path / "out.jsonl").read_text())["text"] == "So."


def test_inputs_that_do_not_suit_the_protocol_are_refused(run, mock_server, tmp_path):
    url = mock_server(chat).url
    for lines, protocol, advice in [
        (FILES["messages"], "openai", "openai-chat"),
        ("[1, 2]", "openai-chat", "openai"),
    ]:
        (tmp_path / "in.jsonl").write_text(f'{{"text": "Hi"}}\n{lines}\n')
        job = run(f"--endpoint {url} --protocol {protocol} --inputs in.jsonl")
        assert (
            job.status == 2
            and "in.jsonl:2:" in job.messages[0]
            and job.messages[0].endswith(f"--protocol {advice}")
        )
