"""Varied text for tokenizers, and the same as a batch."""

import random
import unicodedata

import torch

SENTENCES = [
    "A cat walks.",
    "",
    "It's a dog's life, isn't it? We'd say they're 1,000,000 times happier!!!!!",
    "  Crème brûlée à São Paulo,\tÜbergrößen\u00a0in\u2003İstanbul \r\n",
    "Người phụ nữ đi bộ; ΟΔΥΣΣΕΥΣ και Привет, мир",
    "一只猫在散步。ﾈｺが歩く 고양이 قطة تمشي बिल्ली แมว",
    "👩‍👩‍👧 🇫🇷 ❤️ 1️⃣ ™️ 👍🏽",
    "“It’s ﬁne” — ＡＢＣ ½ x² … &amp; &#39;so&#x21; \x1b[31mred\x07",
    "a</s>b <pad> <extra_id_0>, <unk><|endoftext|> c<|startoftext|>! <|ENDOFTEXT|>.",
    "e\u0301 a\u0323\u0302 ²\u0301 \u1100\u1161\u11a8 \u2581 zero\u200bwidth\u00ad\u0085.......",
    "the quick brown fox jumps over the lazy dog, " * 20,
]
GAPS = [" "] * 8 + [
    "",
    "",
    "  ",
    "\n",
    "\t",
    "\u3000",
    "\u2028",
    "\u200d",
    "\ufeff",
    "\x0b",
    "\x1c",
]
BLOCKS = [(1, 0x7F), (0x80, 0x24F), (0x300, 0x6FF), (0x900, 0xEFF), (0x1100, 0x11FF)]
BLOCKS += [(0x1E00, 0x27FF), (0x3000, 0x33FF), (0x4E00, 0xD7A3), (0xF900, 0xFFFD)]
BLOCKS += [(0x1D400, 0x1D7FF), (0x1F300, 0x1F64F)]


def random_word(chance: random.Random, words: list[str]) -> str:
    kind = chance.randrange(8)
    if kind == 0:
        low, high = chance.choice(BLOCKS)
        letters = [chr(chance.randint(low, high)) for _ in range(chance.randint(1, 5))]
        # Libraries differ in their version of Unicode, so only long-known characters are drawn.
        return "".join(
            c for c in letters if unicodedata.ucd_3_2_0.category(c) != "Cn" or low > 0xFFFF
        )
    if kind == 1:
        return chance.choice("0.!-a'") * chance.randint(1, 12)  # several spellings score alike
    word = chance.choice(words)
    return {2: word.upper(), 3: unicodedata.normalize("NFD", word)}.get(kind, word)


def varied_prompts(count: int, seed: int = 0) -> list[str]:
    chance = random.Random(seed)
    words = sorted({word for sentence in SENTENCES for word in sentence.split(" ")})
    return SENTENCES + [
        "".join(
            chance.choice(GAPS) + random_word(chance, words) for _ in range(chance.randint(1, 8))
        )
        + chance.choice(GAPS)
        for _ in range(count - len(SENTENCES))
    ]


def as_tensor(prompts: list[str]) -> torch.Tensor:
    rows = [prompt.encode() for prompt in prompts]
    width = max(map(len, rows)) + 1
    data = bytearray(b"".join(row.ljust(width, b"\0") for row in rows))
    return torch.frombuffer(data, dtype=torch.uint8).view(len(rows), width)
