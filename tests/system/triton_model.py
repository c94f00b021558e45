"""The `model.py` of every model in the tests' Triton. The model's name says what it does."""

import json
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        self.name, self.folder = arguments["model_name"], Path(arguments["model_repository"])
        self.requests = 0
        if self.name == "resnet":
            import torch

            torch.set_num_threads(1)
            traced = torch.jit.load(self.folder / "traced.pt")
            self.classify = lambda pixel_values: traced(torch.tensor(pixel_values))["logits"].detach().numpy()

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        self.requests += 1
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if self.name == "flaky" and self.requests % 3 == 0:
            return triton.InferenceResponse(error=triton.TritonError("every third request fails"))
        logits = self.classify(**inputs) if self.name == "resnet" else self.record(inputs)
        return triton.InferenceResponse([triton.Tensor("logits", logits)])

    def record(self, inputs):
        """Writes down what Triton made of the request. A sample's class is its first value, modulo 4."""
        with (self.folder / "received.jsonl").open("a") as file:
            lists = {name: values.tolist() for name, values in inputs.items()}
            print(json.dumps(lists, default=bytes.decode), file=file)
        samples = inputs.get("input_ids", np.zeros((len(next(iter(inputs.values()))), 1), int))
        return np.eye(4, dtype=np.float32)[samples[:, 0] % 4]
