"""How often a ResNet's best class in 8 bits is the one that it has in fp32, on a folder of JPEG photographs.

It prints the table of docs/reference/eight-bit.md. A run that fails the output check still counts.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

INVALID = 1


@dataclass
class Answers:
    classes: dict[str, list[int]]  # by photograph: the five best, in order
    valid: bool


def classify(options: argparse.Namespace, precision: str, backend: str) -> Answers:
    with tempfile.TemporaryDirectory() as folder:
        predictions = Path(folder, "predictions.jsonl")
        command = [options.hpinfer, "run", "--mode", "accuracy", "--batch", "4"]
        command += ["--model", options.model, "--inputs", options.photographs]
        command += ["--precision", precision, "--backend", backend]
        command += ["--predictions", predictions, "--output", Path(folder, "result.h5")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, INVALID):
            raise SystemExit(f"hpinfer failed in {precision} on the {backend} backend:\n{done.stderr}")
        rows = [json.loads(line) for line in predictions.read_text().splitlines()]
    return Answers({row["name"]: row["classes"] for row in rows}, done.returncode == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--hpinfer", default="build/hpinfer")
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--backend", default="cpu", help="for fp32 and int8 [cpu]")
    parser.add_argument("--fp8-backend", default="reference", help="[reference]")
    options = parser.parse_args()

    exact = classify(options, "fp32", options.backend).classes
    print("| Precision | Photographs | Same best class | fp32's best among the five | Output check |")
    print("|---|---|---|---|---|")
    for precision, backend in (("int8", options.backend), ("fp8", options.fp8_backend)):
        answers = classify(options, precision, backend)
        same = sum(answers.classes[name][0] == best[0] for name, best in exact.items())
        near = sum(best[0] in answers.classes[name] for name, best in exact.items())
        verdict = "passed" if answers.valid else "failed"
        print(f"| {precision} | {len(exact)} | {same} | {near} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
