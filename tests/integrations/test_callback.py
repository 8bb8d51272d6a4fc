"""The callback in a real Trainer. Its figures are compared with plain forward passes."""

import copy
import math
from contextlib import chdir
from pathlib import Path

import peft
import pytest
import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

import senselens
from senselens.files import read_json, write_jsonl
from stored_study import run_study
from tiny_models import forward_pass_scores, kept_model, make_tokenizer, with_lora

QUESTIONS = [
    {"question": "Which one is hot?", "A": "the snow", "B": "a fire", "answer": "B"},
    {"question": "Which one can fly?", "A": "a bird", "B": "an old shoe", "answer": "A"},
]
RIGHT = [(f"Question: {x['question']}\nAnswer:", " " + x[x["answer"]]) for x in QUESTIONS]
TOKENIZER = make_tokenizer("gpt2")
TOKENS = torch.randint(4, 300, (8, 12), generator=torch.Generator().manual_seed(0)).tolist()
ROWS = [{"input_ids": tokens, "labels": tokens} for tokens in TOKENS]  # two steps make an epoch
BITS = "eval_questions_bits_per_byte"
EVALUATING = {"eval_strategy": "steps", "eval_steps": 2}
BY_BITS = {"metric_for_best_model": BITS, "greater_is_better": False}
SCHEDULE_FREE = {"optim": "schedule_free_adamw", "lr_scheduler_type": "constant"}


def load(folder):
    if Path(folder, "adapter_config.json").exists():  # transformers 5.6 cannot open one with peft 0.18
        return peft.AutoPeftModelForCausalLM.from_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def tiny(family="gpt2"):
    """GPT-2 has dropout, so its training shows whether random numbers were used up."""
    return load(kept_model(family).folder)


def callback(**options):
    return senselens.EvaluationCallback(senselens.load_task(QUESTIONS), TOKENIZER, **options)


def make_trainer(folder, *callbacks, network=None, eval_dataset=ROWS[:2], **settings):
    usual = {"max_steps": 6, "save_steps": 2, "logging_steps": 1, "per_device_train_batch_size": 4}
    arguments = transformers.TrainingArguments(
        folder, learning_rate=0.03, use_cpu=True, report_to=[], disable_tqdm=True, **usual | settings
    )
    return transformers.Trainer(
        network or tiny(), arguments, train_dataset=ROWS, eval_dataset=eval_dataset, callbacks=list(callbacks)
    )


def trained(*arguments, resume=None, **settings):
    trainer = make_trainer(*arguments, **settings)
    trainer.train(resume)
    return trainer


def bits(network):
    scores = forward_pass_scores(network.eval(), TOKENIZER, RIGHT)
    each = [-score / math.log(2) / len(answer) for score, (_, answer) in zip(scores, RIGHT, strict=True)]
    return pytest.approx(sum(each) / len(each), abs=1e-5)


def saved(folder, *steps):
    return [(step, bits(load(folder / f"checkpoint-{step}"))) for step in steps]


def logged(trainer, name=BITS):
    return [(x["step"], x[name]) for x in trainer.state.log_history if name in x]


def assert_same_training(one, other):
    assert logged(one, "loss") == logged(other, "loss") != []
    assert all(map(torch.equal, one.model.parameters(), other.model.parameters()))


class AtStep3(transformers.TrainerCallback):
    """Asks the Trainer for something that its arguments do not foretell."""

    def __init__(self, flag):
        self.flag = flag

    def on_step_end(self, args, state, control, **_):
        if state.global_step == 3:
            setattr(control, self.flag, True)


@pytest.mark.parametrize(("metric", "every"), [("eval_average", None), ("average_bits_per_byte", 5)])
def test_a_figure_picks_the_best_checkpoint(tmp_path, metric, every):
    name, is_accuracy = "eval_" + metric.removeprefix("eval_"), metric == "eval_average"
    best = {"metric_for_best_model": metric, "greater_is_better": is_accuracy, "load_best_model_at_end": True}
    trainer = trained(tmp_path, callback(every=every), **EVALUATING, **best)
    assert [x for x in logged(trainer) if x[0] != 5] == saved(tmp_path, 2, 4, 6)
    figures = [x for x in logged(trainer, name) if x[0] != 5]
    step, value = (max if is_accuracy else min)(figures, key=lambda x: x[1])
    assert (trainer.state.best_global_step, trainer.state.best_metric) == (step, value)


def test_early_stopping_reads_a_figure_even_if_it_is_listed_first(tmp_path):
    stopping = transformers.EarlyStoppingCallback(1, early_stopping_threshold=100)
    trainer = trained(tmp_path, stopping, callback(), **EVALUATING, **BY_BITS)
    assert trainer.state.global_step == 4 and logged(trainer) == saved(tmp_path, 2, 4)


def test_the_highest_bits_per_byte_are_not_taken_for_the_best(tmp_path):
    with pytest.raises(senselens.UserError, match="greater_is_better=False"):
        trained(tmp_path, callback(), **EVALUATING, metric_for_best_model=BITS)


@pytest.mark.parametrize("every", [None, 4])
def test_evaluate_scores_the_weights_of_that_moment(tmp_path, every):
    trainer = make_trainer(tmp_path, callback(every=every))
    assert trainer.evaluate()[BITS] == bits(tiny())
    trainer.model.load_state_dict(load(kept_model("gpt2", seed=1).folder).state_dict())
    assert trainer.evaluate()[BITS] == bits(trainer.model) != bits(tiny()).expected
    assert logged(trainer) == [(0, bits(tiny())), (0, bits(trainer.model))]


def test_evaluate_scores_the_best_model_once_it_is_loaded(tmp_path):
    worst = {"metric_for_best_model": "loss", "greater_is_better": True, "load_best_model_at_end": True}
    trainer = trained(tmp_path, callback(), **EVALUATING, **worst)
    trainer.evaluate()
    assert logged(trainer) == [*saved(tmp_path, 2, 4, 6), (6, bits(load(tmp_path / "checkpoint-2")))]


def test_several_evaluation_sets_give_one_line_for_each_step(tmp_path):
    sets = {"first": ROWS[:2], "second": ROWS[2:4]}
    trainer = trained(tmp_path, callback(), eval_dataset=sets, eval_on_start=True, **EVALUATING, **BY_BITS)
    assert logged(trainer) == [(0, bits(tiny())), *saved(tmp_path, 2, 4, 6)]


@pytest.mark.parametrize(
    ("settings", "every"), [({}, None), ({}, 2), ({"save_strategy": "epoch"}, None), (EVALUATING, None)]
)
def test_a_checkpoint_holds_its_own_figures_so_a_resumed_run_has_them(tmp_path, settings, every):
    whole = trained(tmp_path, callback(every=every), **settings)
    assert logged(whole) == saved(tmp_path, 2, 4, 6)
    history = read_json(tmp_path / "checkpoint-4/trainer_state.json")["log_history"]
    assert [x["step"] for x in history if BITS in x] == [2, 4]
    resumed = trained(tmp_path, callback(every=every), resume=str(tmp_path / "checkpoint-4"), **settings)
    assert logged(resumed) == logged(whole)


def test_a_run_resumes_from_a_checkpoint_that_another_callback_asked_for(tmp_path):
    whole = trained(tmp_path, callback(), AtStep3("should_save"))
    resumed = trained(tmp_path, callback(), resume=str(tmp_path / "checkpoint-3"))
    assert logged(resumed) == logged(whole) == saved(tmp_path, 2, 3, 4, 6)


def test_the_last_step_of_a_stopped_run_is_scored(tmp_path):
    trainer = trained(tmp_path, callback(every=100), AtStep3("should_training_stop"))
    assert logged(trainer) == [(3, bits(trainer.model))]


@pytest.mark.parametrize("settings", [EVALUATING, {"eval_strategy": "epoch", "save_strategy": "epoch"}])
def test_a_schedule_free_run_is_scored_with_its_averaged_weights(tmp_path, settings):
    def run(name, *callbacks, **more):  # Llama has no dropout, which an evaluation would draw differently
        return trained(tmp_path / name, *callbacks, network=tiny("llama"), **SCHEDULE_FREE, **more)

    trainer = run("with", callback(every=1), **settings)
    assert_same_training(trainer, run("without", **settings))
    assert logged(trainer)[1::2] == saved(tmp_path / "with", 2, 4, 6)
    run("each", eval_strategy="steps", eval_steps=1, save_steps=1)
    assert logged(trainer)[::2] == saved(tmp_path / "each", 1, 3, 5)


def test_a_schedule_free_checkpoint_without_an_evaluation_is_scored_as_it_is_saved(tmp_path, capsys):
    trainer = trained(tmp_path, callback(every=2), save_strategy="epoch", **SCHEDULE_FREE)
    assert logged(trainer) == saved(tmp_path, 2, 4, 6)
    assert capsys.readouterr().err.count("Set `eval_strategy`") == 1


def half_only(module, query, key, value, *arguments, **options):
    """Like flash attention, it takes its precision from autocast, and refuses float32."""
    if not torch.is_autocast_enabled("cpu") and query.dtype == torch.float32:
        raise RuntimeError("this kernel takes only float16 and bfloat16")
    return sdpa_attention_forward(module, query, key, value, *arguments, **options)


def sharper(module, query, *arguments, **options):
    return sdpa_attention_forward(module, 3 * query, *arguments, **options)


def with_own_attention(function):
    transformers.AttentionInterface.register(function.__name__, function)
    transformers.AttentionMaskInterface.register(function.__name__, sdpa_mask)
    network = tiny("llama")
    network.set_attn_implementation(function.__name__)
    return network


def test_an_attention_that_refuses_float32_trains_in_bfloat16(tmp_path):
    trainer = trained(tmp_path / "with", callback(), network=with_own_attention(half_only), bf16=True)
    assert logged(trainer) == saved(tmp_path / "with", 2, 4, 6)
    assert trainer.model.config._attn_implementation == "half_only"
    assert_same_training(trainer, trained(tmp_path, network=with_own_attention(half_only), bf16=True))


def test_an_attention_that_refuses_float32_under_lora(tmp_path):
    trainer = trained(tmp_path, callback(), network=with_lora(with_own_attention(half_only)), bf16=True)
    assert logged(trainer) == saved(tmp_path, 2, 4, 6)


@pytest.mark.parametrize("family", ["gpt_neo", "gptj", "falcon"])
def test_flash_attention_that_is_built_into_the_layers(family):
    network = tiny(family)
    for module in network.modules():
        for kind in type(module).__subclasses__():
            if kind.__name__.endswith("FlashAttention2"):
                module.__class__ = kind
    network.config._attn_implementation_internal = "flash_attention_2"
    scores = senselens.score(
        senselens.load_model(network, tokenizer=TOKENIZER), senselens.load_task(QUESTIONS)
    )
    expected = forward_pass_scores(tiny(family), TOKENIZER, RIGHT)
    assert scores.query("gold == 1")["score"].tolist() == pytest.approx(expected, abs=1e-3)


def test_an_attention_that_computes_something_else_is_kept(tmp_path):
    network = with_own_attention(sharper)
    expected = bits(copy.deepcopy(network))
    assert make_trainer(tmp_path, callback(), network=network).evaluate()[BITS] == expected
    assert bits(tiny("llama")).expected != expected


@pytest.mark.parametrize(
    "settings", [EVALUATING, {"gradient_accumulation_steps": 2, "neftune_noise_alpha": 5}]
)
def test_the_callback_does_not_change_the_training(tmp_path, settings):
    trainer = trained(tmp_path / "with", callback(every=1), **settings)
    assert [step for step, _ in logged(trainer)] == [1, 2, 3, 4, 5, 6]
    assert_same_training(trainer, trained(tmp_path / "without", **settings))


def test_core_is_logged_as_its_centred_mean_and_called_unpublished(tmp_path, capsys):
    lines = [{"query": f"It is {n}, so", "choices": ["go", "stay here"], "gold": n % 3 % 2} for n in range(7)]
    for name in ("copa", "openbook_qa"):
        write_jsonl(tmp_path / f"eval_bundle/eval_data/commonsense_reasoning/{name}.jsonl", lines)
    scoring = senselens.EvaluationCallback("core", TOKENIZER, data_dir=tmp_path, shots=5)
    assert "eval_core is not the published CORE: it has only 2 of the 22 tasks" in capsys.readouterr().err
    figures = make_trainer(tmp_path / "out", scoring).evaluate()
    copa, books = (figures[f"eval_core-{name}_acc_per_token"] for name in ("copa", "openbook_qa"))
    assert figures["eval_core"] == pytest.approx(((copa - 0.5) / 0.5 + (books - 0.25) / 0.75) / 2)
    assert "eval_average" not in figures and [task.shots for task in scoring.evaluator.tasks] == [0, 0]


def test_the_folder_is_a_finished_run_and_the_best_model_does_not_replace_its_last_step(tmp_path):
    worst = {"metric_for_best_model": "loss", "greater_is_better": True, "load_best_model_at_end": True}
    settings = {**EVALUATING, **worst, "include_num_input_tokens_seen": "all"}
    trained(tmp_path / "out", callback(into=tmp_path / "evals"), **settings).evaluate()
    with chdir(tmp_path):
        result = run_study(models=["evals"])
    lines = result.summary.query("task == 'questions'")
    assert list(zip(lines["step"], lines["bits_per_byte"], strict=True)) == saved(tmp_path / "out", 2, 4, 6)
    assert lines["tokens"].tolist() == [96, 192, 288] and result.study.checkpoints["evals@6"].run.is_finished


def test_held_out_text_is_logged_and_stays_out_of_the_average(tmp_path):
    (tmp_path / "val.txt").write_text(text := "The hello of an era.")
    open_task = senselens.load_task([{"question": "Who?", "answer": "Ann"}], format="open")
    tasks = [senselens.load_task(name="val", text=tmp_path / "val.txt"), open_task]
    trainer = trained(tmp_path, senselens.EvaluationCallback(tasks, TOKENIZER), max_steps=1)
    (logged,) = (line for line in trainer.state.log_history if "eval_average" in line)
    tokens = torch.tensor([[0, *TOKENIZER(text).input_ids]])
    nats = trainer.model.eval()(tokens, labels=tokens).loss.item() * (tokens.numel() - 1)
    assert logged["eval_val_bits_per_byte"] == pytest.approx(nats / math.log(2) / len(text), rel=1e-4)
    assert logged["eval_average"] == logged["eval_questions_exact_match"] == 0
    assert logged["eval_average_bits_per_byte"] == logged[BITS]
