"""The tokenize command, on a vocabulary small enough to work out the ids in one's head."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "sat", "café", "##s"]
TEXT = "the cats sat\ncafé dog\n"
IDS = [[2, 4, 5, 8, 6, 3], [2, 7, 1, 3]]


@pytest.fixture
def tokenize(report):
    tokenizer = Tokenizer(models.WordPiece({word: id for id, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    # Both must be overruled.
    tokenizer.enable_padding(length=16)
    tokenizer.enable_truncation(5)
    Path("model").mkdir()
    tokenizer.save("model/tokenizer.json")

    def call(content, *options, name="in.txt", model="model"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return report("tokenize", name, "--tokenizer", model, *options)

    return call


def ids_of(text):
    return [json.loads(line)["input_ids"] for line in text.splitlines()]


@pytest.mark.parametrize("text", [TEXT, "\ufeffthe cats sat\r\n\r\n café dog ", TEXT.replace("\n", "\r")])
def test_each_line_is_a_sample(tokenize, text):
    answer = tokenize(text)
    assert (answer.status, ids_of(answer.out)) == (0, IDS)
    assert answer.messages == ["hpinfer-report: 2 samples of 4 to 6 tokens, 5.0 on average"]


def test_json_lines_keep_labels_and_lengths(tokenize):
    lines = '{"prompt": "the\\ncats sat", "label": 1, "output_tokens": 9, "id": "a"}\n"café dog"\n'
    assert tokenize(lines, "-o", "ids.jsonl", name="in.JSONL", model="model/tokenizer.json").status == 0
    written = list(map(json.loads, Path("ids.jsonl").read_text().splitlines()))
    assert written == [{"input_ids": IDS[0], "label": 1, "output_tokens": 9}, {"input_ids": IDS[1]}]
    assert ids_of(tokenize('{"text": "sat", "article": "cat"}', "--field", "article").out) == [[2, 5, 3]]


def test_a_json_list_is_read_and_a_key_is_kept_or_named(tokenize):
    samples = [{"text": "the cats sat", "output_len": 9, "timestamp": 4}, "café dog"]
    answer = tokenize(json.dumps(samples, indent=2), name="in.json")
    assert (ids_of(answer.out), json.loads(answer.out.splitlines()[0])["output_len"]) == (IDS, 9)
    assert answer.messages[-1].endswith("timestamp")
    chats = json.dumps([{"conversations": []}], indent=2)
    assert "item 1: this is a chat" in tokenize(chats, name="in.json").messages[0]


def test_cutting_keeps_the_special_tokens_and_is_reported(tokenize):
    answer = tokenize(TEXT, "--max-tokens", 4)
    assert ids_of(answer.out) == [[2, 4, 5, 3], IDS[1]]
    assert answer.messages[0].endswith("; 1 cut")
    assert ids_of(tokenize(TEXT, "--max-tokens", 2, "--no-special-tokens").out) == [[4, 5], [7, 1]]


@pytest.mark.parametrize(
    ("content", "options", "how", "cause"),
    [
        ("\n \n", [], {}, "in.txt: it holds no samples"),
        (TEXT.encode("utf-16"), [], {}, "in.txt: this is not UTF-8"),
        (b"c\0a\0t\0", [], {}, "in.txt: this is not UTF-8"),
        (TEXT.encode("cp1252"), [], {}, "in.txt: this is not UTF-8"),
        ('{"text": "cat"}', [], {}, "in.txt:1: this looks like JSON Lines"),
        ("text,label\ncat,1", [], {"name": "in.csv"}, "in.csv: this is a table"),
        ('"cat"\n{"text": "cat"', [], {"name": "in.jsonl"}, "in.jsonl:2: not valid JSON"),
        ('{"article": "cat", "id": 1}', [], {"name": "in.jsonl"}, "the text, one of: article, id"),
        ('{"text": 5}', [], {"name": "in.jsonl"}, "in.jsonl:1: this sample has no text"),
        ('"\\ud83d"', [], {"name": "in.jsonl"}, "half of a surrogate pair"),
        (
            '"cat"\n" "',
            ["--no-special-tokens"],
            {"name": "in.jsonl"},
            "in.jsonl:2: this text gives no tokens",
        ),
        (TEXT, ["--max-tokens", 2], {}, "leaves no room beside 2 special tokens"),
        (TEXT, ["--max-tokens", 0], {}, "no count from 1"),
        (TEXT, ["-o", "./in.txt"], {}, "this is the text itself"),
        (TEXT, [], {"model": "."}, "it has no tokenizer.json"),
        (TEXT, [], {"model": "./absent"}, "no such file or folder"),
        (TEXT, [], {"model": "in.txt"}, "in.txt: not a tokenizer.json"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tokenize, content, options, how, cause):
    answer = tokenize(content, "-o", "ids.jsonl", *options, **how)
    assert answer.status == 2 and cause in answer.messages[0]
    assert not Path("ids.jsonl").exists()


def test_limits(tokenize, report):
    assert "in.txt:1: a line may hold 16 MiB" in tokenize("a" * (2**24 + 1)).messages[0]
    os.truncate("in.txt", 2**30 + 1)
    assert "1024 MiB at most" in report("tokenize", "in.txt", "--tokenizer", "model").messages[0]


def test_without_the_library_it_says_what_to_install(tokenize, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install tokenizers" in tokenize(TEXT).messages[0]


def test_an_id_is_found_in_the_cache_without_a_network(tokenize):
    tokenize(TEXT)
    entry = Path("cache/models--org--tiny")
    (entry / "snapshots").mkdir(parents=True)
    Path("model").rename(entry / "snapshots" / ("a" * 40))
    (entry / "refs").mkdir()
    (entry / "refs/main").write_text("a" * 40)

    def run(model):
        command = [sys.executable, "-m", "hpinfer_report", "tokenize", "in.txt", "--tokenizer", model]
        offline = {**os.environ, "HF_HUB_CACHE": "cache", "HF_HUB_OFFLINE": "1"}
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    assert ids_of(run("org/tiny").stdout) == IDS
    assert "org/other: this is no folder" in run("org/other").stderr
