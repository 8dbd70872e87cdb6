"""What docs/training.md says about transformers' Trainer, beyond the sample that it shows."""

import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import opweave as ow
from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def padded(rows):
    labels = pad_sequence(rows, batch_first=True, padding_value=-100)
    return {"input_ids": labels.clamp(min=0), "labels": labels, "attention_mask": labels >= 0}


def losses(folder, *, compiled, **settings):
    """The loss of each step, on batches that differ in size and in length."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.LlamaForCausalLM(config)
    if compiled:
        model.compile(backend="opweave", dynamic=True, fullgraph=True, options={"strict": True})
    arguments = transformers.TrainingArguments(
        folder, learning_rate=0.01, logging_steps=1, save_strategy="no", use_cpu=True, **settings
    )
    rows = [torch.arange(start, 2 * start + 5) for start in range(21)]
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, data_collator=padded)
    trainer.train()
    return [each["loss"] for each in trainer.state.log_history if "loss" in each]


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_trainer_gives_eagers_losses_from_one_pair_of_graphs(tmp_path, checkpointing):
    expected = losses(tmp_path, compiled=False)
    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=checkpointing):
        got = losses(tmp_path, compiled=True, activation_checkpointing=checkpointing)
    assert len(got) == 9
    assert got == pytest.approx(expected, rel=1e-3)
    assert [graph.kind for graph in report().graphs] == ["forward", "backward"]
    assert ow.stats()["kernel_runs"] > 0


def test_the_trainer_does_not_know_the_backend_by_name(tmp_path):
    with pytest.raises(ValueError, match="'OPWEAVE' is not a valid DynamoBackend"):
        losses(tmp_path, compiled=False, torch_compile_backend="opweave")
