"""Fine-tune a chat model on packed conversations, then answer questions. It needs transformers."""

import argparse

from cli import run
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

from textfields import Schema, pack, read_jsonl, split
from textfields.chat import ChatField  # loading a saved ChatField needs this import too


def train(args: argparse.Namespace) -> None:
    schema = Schema(messages=ChatField.from_pretrained(args.model, max_length=args.length))
    parts = split(read_jsonl(args.data), [0.9, 0.1])
    train_rows, valid_rows = (pack(schema.cache(part), args.length) for part in parts)
    print(f"{len(parts[0]):,} conversations in {len(train_rows):,} rows of {args.length} tokens")

    model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
    trainer = Trainer(
        model,
        TrainingArguments(
            args.out,
            num_train_epochs=args.epochs,
            learning_rate=args.learning_rate,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=args.batch_size,
            eval_strategy="epoch",
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        ),
        train_dataset=train_rows,
        eval_dataset=valid_rows,
        data_collator=schema.collator(
            inputs="messages", labels="messages", model=model, packed=True
        ),
        processing_class=schema,  # so that the template and tokenizer are saved with the weights
    )
    trainer.train()
    trainer.save_model()


def answer(args: argparse.Namespace) -> None:
    chat = Schema.load(args.checkpoint)["messages"]
    model = AutoModelForCausalLM.from_pretrained(args.checkpoint)
    prompt = chat.process_prompts([[{"role": "user", "content": text}] for text in args.questions])
    out = model.generate(prompt.ids, attention_mask=prompt.mask, max_new_tokens=args.max_new_tokens)
    print(*chat.decode(out[:, prompt.ids.shape[1] :]), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train", help="fine-tune, with a tenth of the data held out")
    training.add_argument("--data", required=True, help='JSON Lines, with a "messages" column')
    training.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    training.add_argument("--out", metavar="DIR", default="checkpoint")
    training.add_argument("--length", type=int, default=512, help="tokens in a packed row")
    training.add_argument("--batch-size", type=int, default=2)
    training.add_argument("--epochs", type=int, default=1)
    training.add_argument("--learning-rate", type=float, default=1e-4)
    training.set_defaults(command=train)
    answering = commands.add_parser("answer", help="answer each question")
    answering.add_argument("--checkpoint", metavar="DIR", required=True, help="train's --out")
    answering.add_argument("--max-new-tokens", type=int, default=64)
    answering.add_argument("questions", metavar="QUESTION", nargs="+")
    answering.set_defaults(command=answer)
    args = parser.parse_args()
    args.command(args)


if __name__ == "__main__":
    run(main)
