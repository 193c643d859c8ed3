"""On a machine that has downloaded nothing, an adapter gets its base model and tokenizer at the revision it names."""

import json
import os
import subprocess
import sys

import numpy as np
import torch

from tests import mock_hub
from tests import tiny_transformers as tiny
from tests.oracles import transformers as oracle

PROGRAM = """
import sys, pandas, datablame
rows = pandas.read_json("rows.json")
for name in sys.argv[1:]:
    print(datablame.Study(name, rows).predictions()["loss"].tolist())
"""


def test_an_adapter_opens_with_an_empty_cache(tmp_path):
    rows, tokenizer, expected = tiny.dialogues(6), tiny.gpt_tokenizer(), {}
    rows.to_json(tmp_path / "rows.json")
    for scale, revision in enumerate(["main", "older"], 1):
        base = tiny.gpt()
        base.transformer.wpe.weight.data *= scale
        base.save_pretrained(tmp_path / "hub" / revision)
        tokenizer.save_pretrained(tmp_path / "hub" / revision)
        model = tiny.with_lora(base, "CAUSAL_LM").eval()
        model.peft_config["default"].base_model_name_or_path = "someone/base"
        model.peft_config["default"].revision = None if revision == "main" else revision
        model.save_pretrained(tmp_path / revision, save_embedding_layers=False)
        with torch.no_grad():
            expected[revision] = [oracle.text_loss(tokenizer)(model, row) for row in rows.to_dict("records")]

    with mock_hub.serving("someone/base", {name: tmp_path / "hub" / name for name in expected}) as (address, _):
        others = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "TRANSFORMERS_"))}
        environment = others | {"HF_HOME": str(tmp_path / "empty"), "HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", PROGRAM, *expected]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert not run.returncode, run.stderr
    np.testing.assert_allclose(list(map(json.loads, run.stdout.splitlines())), list(expected.values()), rtol=1e-4)
