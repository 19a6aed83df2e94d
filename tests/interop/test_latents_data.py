"""The latents dataset on files that PyTorch saves as Pyramid-Flow's scripts do."""

import json
from pathlib import Path

import safetensors.torch
import torch
from program import assert_same, trainhost

TYPES = [torch.bfloat16, torch.float16, torch.float32]


def test_a_batch_has_the_saved_values():
    torch.manual_seed(0)
    latents, features, lines = [], [], []
    for i, dtype in enumerate(TYPES):
        # A bare tensor, and a view whose channels lie last in memory.
        latents.append(torch.randn(2, 4 + i, 8, 16, 3).to(dtype).permute(0, 4, 1, 2, 3)[1:])
        features.append(
            {
                "prompt_embed": torch.randn(1, 7, 6).to(dtype),
                "prompt_attention_mask": (torch.arange(7) <= i).long()[None],
                "pooled_prompt_embed": torch.randn(1, 5).to(dtype),
            }
        )
        torch.save(latents[i], f"clip{i}.pt")
        torch.save(features[i], f"text{i}.pt")
        lines.append(json.dumps({"text": "é", "latent": f"clip{i}.pt", "text_fea": f"text{i}.pt"}))
    Path("list.jsonl").write_text("\n".join(lines))

    trainhost(
        "data --plugin latents --set dataset.path=list.jsonl --set dataset.max_frames=4 "
        "--set train.batch_size=3 --set train.shuffle=false --count 1 --output look"
    )

    def joined(name):
        return torch.cat([each[name].double() for each in features])

    assert_same(
        safetensors.torch.load_file("look/000.safetensors"),
        {
            "latents": torch.cat([latent[:, :, :4].float() for latent in latents]),
            "prompt_embeds": joined("prompt_embed").float(),
            "prompt_attention_mask": joined("prompt_attention_mask").long(),
            "pooled_prompt_embeds": joined("pooled_prompt_embed").float(),
            "text": torch.tensor([list("é\0".encode())] * 3, dtype=torch.uint8),
        },
    )
