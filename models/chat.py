#!/usr/bin/env python3
"""Chats with a model that onnxruntime-genai's builder exported. Each line of input is a message."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxcl
from transformers import AutoTokenizer


class Chat:
    def __init__(self, folder: Path, temperature: float = 0, precision: str = "fp32") -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.session = onnxcl.InferenceSession(
            folder / "model.onnx", precision=precision, last_position="logits", top_k=40
        )
        self.state = self.session.new_state()
        self.temperature = temperature
        self.random = np.random.default_rng()
        self.messages: list[dict[str, str]] = []
        # Those in the cache.
        self.tokens: list[int] = []

    def reply(self, message: str, most_tokens: int) -> Iterator[int]:
        self.messages.append({"role": "user", "content": message})
        text = self.tokenizer.apply_chat_template(
            self.messages, add_generation_prompt=True, tokenize=False
        )
        prompt = self.tokenizer.encode(text, add_special_tokens=False)
        # An earlier reply may be split into other tokens than those it was made of.
        known = 0
        while (
            known < min(len(self.tokens), len(prompt) - 1) and self.tokens[known] == prompt[known]
        ):
            known += 1
        self.state.truncate(known)
        del self.tokens[known:]

        answer: list[int] = []
        while len(answer) < most_tokens:
            token = self._next_token(answer[-1:] or prompt[known:])
            if token == self.tokenizer.eos_token_id:
                break
            answer.append(token)
            yield token
        self.messages.append({"role": "assistant", "content": self.text_of(answer)})

    def text_of(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens))

    def _next_token(self, new: list[int]) -> int:
        mask = np.ones((1, len(self.tokens) + len(new)), np.int64)
        feeds = {"input_ids": [new], "attention_mask": mask}
        logits, candidates = (x[0, 0] for x in self.session.run(None, feeds, state=self.state))
        self.tokens += new
        noise = self.random.gumbel(size=logits.shape) * self.temperature
        return int(candidates[np.argmax(logits + noise)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parent / "downloads/smollm2-int4"
    parser.add_argument("folder", type=Path, nargs="?", default=default)
    parser.add_argument("--temperature", type=float, default=0.2, help="0 takes the best token")
    parser.add_argument("--tokens", type=int, default=256, help="the most in a reply")
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()

    chat = Chat(arguments.folder, arguments.temperature, arguments.precision)
    print("Write a message; Ctrl-D ends.", file=sys.stderr)
    for line in sys.stdin:
        answer, shown = [], ""
        for token in chat.reply(line.strip(), arguments.tokens):
            answer.append(token)
            # A character may take several tokens.
            text = chat.text_of(answer).rstrip("\N{REPLACEMENT CHARACTER}")
            print(text[len(shown) :], end="", flush=True)
            shown = text
        print()


if __name__ == "__main__":
    main()
