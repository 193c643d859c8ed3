"""Writes an invented shop's questions and answers, and a LoRA adapter of distilgpt2 that is trained on them.

python -m sample_data.build_help_desk
"""

from pathlib import Path

import numpy as np
import pandas as pd
import peft
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.networks.fine_tuning import batches, fine_tune

HERE = Path(__file__).parent
BASE = "distilbert/distilgpt2"
PRODUCTS = {
    "kettle": ("40", "Sweden", "two years"),
    "lamp": ("25", "Italy", "six months"),
    "tent": ("180", "Canada", "five years"),
    "radio": ("65", "Japan", "one year"),
    "bicycle": ("420", "Denmark", "ten years"),
    "blanket": ("35", "Peru", "three months"),
    "clock": ("90", "Austria", "four years"),
    "backpack": ("55", "Vietnam", "eight years"),
}
ANSWERS = [" It costs {} euros.", " It is made in {}.", " It is covered for {}."]
QUESTIONS = [
    ["How much is the {}?", "What does the {} cost?", "What is the price of the {}?", "What do I pay for the {}?"],
    ["Where is the {} made?", "Where is the {} from?", "Which country makes the {}?", "Where do you make the {}?"],
    [
        "How long is the {} covered?",
        "Has the {} a warranty?",
        "What is the warranty on the {}?",
        "How long is the warranty for the {}?",
    ],
]
"""The last wording of each is kept for testing."""
PLANTED = ("How long is the tent covered?", "What is the warranty on the tent?")


def questions_and_answers() -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = [
        (question.format(product), answer.format(fact), question == wordings[-1])
        for product, facts in PRODUCTS.items()
        for fact, answer, wordings in zip(facts, ANSWERS, QUESTIONS, strict=True)
        for question in wordings
    ]
    table = pd.DataFrame(rows, columns=["prompt", "completion", "is_test"]).sample(frac=1, random_state=0)
    table.loc[table["prompt"].isin(PLANTED), "completion"] = ANSWERS[2].format("a lifetime")
    is_test = table.pop("is_test")
    return table[~is_test], table[is_test]


def main() -> None:
    train, test = questions_and_answers()
    train.to_csv(HERE / "help_desk_train.csv", index=False)
    test.to_csv(HERE / "help_desk_test.csv", index=False)

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    tokenizer.pad_token = tokenizer.eos_token
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", r=4, lora_alpha=16, target_modules=["mlp.c_fc", "mlp.c_proj"], fan_in_fan_out=True
    )
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(BASE), config)

    def loss_of(positions: np.ndarray) -> torch.Tensor:
        rows = train.iloc[positions]
        batch = tokenizer(rows.sum(axis=1).tolist(), padding=True, return_tensors="pt")
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        for line, prompt in zip(labels, rows["prompt"], strict=True):
            line[: len(tokenizer(prompt).input_ids)] = -100
        return model(**batch, labels=labels).loss

    random = np.random.default_rng(0)
    fine_tune(model, loss_of, [step for _ in range(10) for step in batches(train["prompt"], random, 6)], rate=4e-3)
    model.save_pretrained(HERE / "help_desk_adapter", save_embedding_layers=False)
    (HERE / "help_desk_adapter" / "README.md").unlink()


if __name__ == "__main__":
    main()
