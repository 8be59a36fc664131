"""Teach an instruction-tuned language model to answer in one sentence of six words, by a reward that has no gradient.

    pip install -e ".[transformers]"
    python examples/fine_tune.py [--model NAME] [--minutes 3] [--seed 0] [--device cuda] [--save FOLDER]

It is scored before and after on questions about things that it never saw in training.
"""

import argparse
import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import gaevo

WORDS = 6
QUESTIONS = ["What is {} for?", "Describe {}.", "Where do you find {}?", "Why do people like {}?"]
THINGS = """bicycle river library kitchen teacher garden piano bridge doctor mountain camera blanket market candle train
    ladder forest pillow museum hammer beach clock farm letter boat mirror school window guitar lamp""".split()  # noqa: SIM905
TRAINING, HELD_OUT = (
    [question.format(f"a {thing}") for thing in things for question in QUESTIONS]
    for things in (THINGS[:20], THINGS[20:])
)


def reward(answer: str) -> float:
    """A quarter each for a capital, a full stop, and having no word twice; and up to a quarter for the length."""
    words = answer.lower().split()
    length = max(0.0, 1 - abs(len(words) - WORDS) / WORDS)
    return (answer[:1].isupper() + answer.endswith(".") + (len(set(words)) == len(words)) + length) / 4


def answers(model, tokenizer, questions: list[str]) -> list[str]:
    """Those of one model, or of each of gaevo's networks in turn."""
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": question}] for question in questions]
        questions = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    prompts = tokenizer(questions, return_tensors="pt", padding=True)
    tokens = model.generate(**prompts, max_new_tokens=12, do_sample=False)
    if not model.config.is_encoder_decoder:
        tokens = tokens[..., prompts["input_ids"].shape[1] :]
    return tokenizer.batch_decode(tokens.flatten(0, -2), skip_special_tokens=True)


def report(label: str, model, tokenizer) -> None:
    said = answers(model, tokenizer, HELD_OUT)
    print(f"{label}: a held-out reward of {sum(map(reward, said)) / len(said):.2f}")
    for question, answer in list(zip(HELD_OUT, said))[::13]:
        print(f"    {question} {answer!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--save", help="a folder for save_pretrained")
    options = parser.parse_args()

    has_encoder = AutoConfig.from_pretrained(options.model).is_encoder_decoder
    model = (AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM).from_pretrained(options.model)
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="right" if has_encoder else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    @gaevo.maximise
    def mean_reward(networks) -> torch.Tensor:
        questions = random.sample(TRAINING, 4)  # gaevo seeds this, so that a whole generation gets the same ones.
        rewards = [reward(answer) for answer in answers(networks, tokenizer, questions)]
        return torch.tensor(rewards).view(len(networks), -1).mean(1)

    report("Before", model, tokenizer)
    result = gaevo.evolve(
        mean_reward,
        model=model,
        population=32,
        time_limit=60 * options.minutes,
        seed=options.seed,
        device=options.device,
    )
    report("After", result.model, tokenizer)
    if options.save:
        result.model.save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)


if __name__ == "__main__":
    main()
