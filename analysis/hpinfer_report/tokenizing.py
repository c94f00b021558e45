"""Text as the JSON Lines of token ids that the executable reads."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from .errors import InputError
from .text import plural

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# The executable's limits.
_MOST_BYTES = 2**30
_MOST_LINE_CHARACTERS = 2**24
_MOST_SAMPLES = 2_000_000

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_TEXT_KEYS = ("text", "prompt")
_KEPT_KEYS = (
    *("label", "output_tokens", "max_tokens", "output_length", "output_len"),
    *("max_new_tokens", "max_completion_tokens"),
)
_NAMES_OF_A_SAMPLE = ("id", "idx", "index")
_SAMPLES_AT_ONCE = 256
_FORM = 'each line is one sample, such as {"text": "Hello"}'


@dataclass(slots=True)
class Sample:
    place: str
    text: str
    kept: dict[str, object]
    dropped: tuple[str, ...]  # its other keys


@dataclass
class Tally:
    lengths: list[int]
    cut: int = 0

    def __str__(self) -> str:
        mean = sum(self.lengths) / len(self.lengths)
        spread = f"{min(self.lengths):,} to {max(self.lengths):,} tokens, {mean:,.1f} on average"
        return f"{plural(len(self.lengths), 'sample')} of {spread}" + (
            f"; {self.cut:,} cut" if self.cut else ""
        )


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    not_text = InputError(f"{file}: this is not UTF-8; save it as UTF-8 text")
    try:
        if file.stat().st_size > _MOST_BYTES:
            raise InputError(f"{file}: such a file may hold {_MOST_BYTES >> 20} MiB at most")
        with file.open(encoding="utf-8-sig") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(_MOST_LINE_CHARACTERS + 1), ""), 1):
                if "\0" in line:
                    raise not_text
                if len(line) > _MOST_LINE_CHARACTERS:
                    raise InputError(
                        f"{file}:{number}: a line may hold {_MOST_LINE_CHARACTERS >> 20} MiB at most"
                    )
                if text := line.removeprefix("\ufeff").strip():
                    yield f"{file}:{number}", text
    except UnicodeDecodeError:
        raise not_text from None
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}") from None


def _json_values(file: Path) -> Iterator[tuple[str, object]]:
    """A value from each line, or the items of a file that is one list."""
    lines = _lines(file)
    for count, (place, line) in enumerate(lines):
        is_list = count == 0 and line.startswith("[")
        try:
            value = json.loads("".join([line, *(rest for _, rest in lines)]) if is_list else line)
        except (ValueError, RecursionError):
            raise InputError(f"{place}: not valid JSON; {_FORM}") from None
        if is_list:
            yield from ((f"{file}: item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield place, value


def _from_json(place: str, value: object, field: str | None) -> Sample:
    kept = {}
    dropped: tuple[str, ...] = ()
    if isinstance(value, dict):
        keys = [key for key in ([field] if field else _TEXT_KEYS) if value.get(key) is not None]
        if not keys and value.keys() & {"conversations", "messages"}:
            raise InputError(f"{place}: this is a chat, as in ShareGPT's list, and no single text; {_FORM}")
        if len(keys) != 1:
            raise InputError(
                f"{place}: give --field with the key of the text, one of: {', '.join(value):.200}"
            )
        kept = {key: value[key] for key in _KEPT_KEYS if key in value}
        dropped = tuple(value.keys() - {*keys, *kept, *_NAMES_OF_A_SAMPLE})
        value = value[keys[0]]
    if not isinstance(value, str) or not value:
        raise InputError(f"{place}: this sample has no text; {_FORM}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f"{place}: its text has half of a surrogate pair, which is no character") from None
    return Sample(place, value, kept, dropped)


def read_samples(file: Path, field: str | None) -> list[Sample]:
    suffix = file.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        raise InputError(f"{file}: this is a table; save its column of text as plain text or JSON Lines")
    is_json = field is not None or suffix in _JSON_SUFFIXES
    samples: list[Sample] = []
    for place, value in _json_values(file) if is_json else _lines(file):
        if len(samples) == _MOST_SAMPLES:
            raise InputError(f"{place}: a file may hold {_MOST_SAMPLES:,} samples at most")
        if not samples and not is_json and re.fullmatch(r'{".*}', str(value)):
            raise InputError(f"{place}: this looks like JSON Lines; name the file .jsonl, or give --field")
        samples.append(_from_json(place, value, field))
    if not samples:
        raise InputError(f"{file}: it holds no samples")
    return samples


def _tokenizer_file(model: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = os.path.expanduser(model)
    if os.path.isdir(path):
        path = os.path.join(path, "tokenizer.json")
        if not os.path.isfile(path):
            raise InputError(f"{model}: it has no tokenizer.json; transformers' save_pretrained writes one")
    if os.path.exists(path):
        return path
    if model.count("/") > 1 or model.startswith((".", "/", "~")) or model.endswith((".json", "/")):
        raise InputError(f"{model}: there is no such file or folder")
    try:
        # The cache first: where there is no network, asking for a newer file takes long to fail.
        cached = try_to_load_from_cache(model, "tokenizer.json")
        return cached if isinstance(cached, str) else hf_hub_download(model, "tokenizer.json")
    except Exception as error:  # of the hub, or of whichever HTTP library it uses
        raise InputError(
            f"{model}: this is no folder, and its tokenizer.json is neither cached nor to be downloaded "
            f"({type(error).__name__}); give a folder, or an ID such as google-bert/bert-base-uncased"
        ) from None


def load_tokenizer(model: str, max_tokens: int | None, special_tokens: bool) -> "Tokenizer":
    try:
        from tokenizers import Tokenizer

        file = _tokenizer_file(model)
    except ImportError as error:
        raise InputError(f"tokenize needs {error.name}: pip install tokenizers huggingface-hub") from None
    try:
        tokenizer: Tokenizer = Tokenizer.from_file(file)
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"{file}: not a tokenizer.json ({error})") from None
    # Some tokenizer.json files pad or cut by themselves, which would change the work unseen.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if max_tokens is not None:
        added = tokenizer.num_special_tokens_to_add(False) if special_tokens else 0
        if max_tokens <= added:
            raise InputError(
                f"--max-tokens {max_tokens} leaves no room beside {plural(added, 'special token')}"
            )
        tokenizer.enable_truncation(max_tokens)
    return tokenizer


def write_token_ids(
    out: TextIO, samples: Sequence[Sample], tokenizer: "Tokenizer", special_tokens: bool
) -> Tally:
    tally = Tally([])
    for first in range(0, len(samples), _SAMPLES_AT_ONCE):
        batch = samples[first : first + _SAMPLES_AT_ONCE]
        texts = [sample.text for sample in batch]
        encodings = tokenizer.encode_batch(texts, add_special_tokens=special_tokens)
        for sample, encoding in zip(batch, encodings, strict=True):
            if not (ids := encoding.ids):
                raise InputError(f"{sample.place}: this text gives no tokens")
            out.write(json.dumps({"input_ids": ids, **sample.kept}, separators=(",", ":")) + "\n")
            tally.lengths.append(len(ids))
            tally.cut += bool(encoding.overflowing)
    return tally
