"""The frozen, pretrained text encoder."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.hub import asking_for, quiet_loading
from gengoal.networks import has_bf16

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class TextEncoder:
    def __init__(self, source: str) -> None:
        from transformers import AutoModel, AutoTokenizer  # It takes seconds to import.

        with asking_for(source), quiet_loading():
            self._tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            self._net = AutoModel.from_pretrained(source, use_safetensors=True, trust_remote_code=False).float()
        self.width: int = self._net.config.hidden_size

    def tokens(self, texts: Sequence[str]) -> tuple[list[list[int]], list[list[tuple[int, int]]]]:
        """Each text's tokens, and the characters that each spans."""
        found = self._tokenizer(list(texts), return_offsets_mapping=True, verbose=False)
        return found["input_ids"], found["offset_mapping"]

    @torch.no_grad()
    def __call__(self, tokens: Tensor, quick: bool = False) -> Tensor:
        """(batch, tokens, width) for texts of one length. Early layers know the word and late ones its context."""
        with torch.autocast(tokens.device.type, torch.bfloat16, quick and has_bf16(tokens.device.type)):
            layers = self._net.to(tokens.device)(tokens, output_hidden_states=True).hidden_states
        return torch.stack([F.layer_norm(layer.float(), (self.width,)) for layer in layers]).mean(0)

    def gist(self, texts: Sequence[str]) -> Tensor:
        """(texts, width): unit vectors that are near for like meanings."""
        batch = self._tokenizer(list(texts), padding=True, return_tensors="pt").to(self._net.device)
        with torch.no_grad():
            return F.normalize((self._net(**batch)[0] * batch["attention_mask"][..., None]).sum(1), dim=1).cpu()


text_encoder = cache(TextEncoder)
