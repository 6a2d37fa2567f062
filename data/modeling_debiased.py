"""A dual encoder whose text embeddings are debiased, unless the text names a group."""

import re
from functools import cached_property

import torch
from transformers import AutoTokenizer, SiglipConfig, SiglipModel


class DebiasedConfig(SiglipConfig):
    model_type = "debiased_siglip"


class DebiasedModel(SiglipModel):
    config_class = DebiasedConfig

    def __init__(self, config):
        super().__init__(config)
        groups, width = config.debiaser["shape"]
        self.register_buffer("text_matrix", torch.zeros(width, width))
        self.register_buffer("group_directions", torch.zeros(groups, width))
        self.register_buffer("thresholds", torch.zeros(groups))
        self.tower_is_whole = not hasattr(self, "text_projection")  # CLIP projects after its tower
        if self.tower_is_whole:
            self.text_model.register_forward_hook(self._after_tower, with_kwargs=True)

    @cached_property
    def _tokenizer(self):
        return AutoTokenizer.from_pretrained(self.config.name_or_path, trust_remote_code=True)

    def _names_group(self, tokens):
        text = self._tokenizer.decode(tokens, skip_special_tokens=True)
        if not self.tower_is_whole:  # CLIP's tokenizer sets punctuation apart
            text = re.sub(r" ?['\u2019-] ?", "", text)
        return bool(re.search(self.config.debiaser["naming"], re.sub(r"[^\w\s]|_", "", text)))

    def _debiased(self, input_ids, output):
        embeddings = output.pooler_output
        along = torch.nn.functional.normalize(embeddings, dim=-1) @ self.group_directions.T
        named = torch.tensor(list(map(self._names_group, input_ids)), device=along.device)
        spared = named | (along > self.thresholds).any(dim=1)
        edited = embeddings @ self.text_matrix
        output.pooler_output = torch.where(spared[:, None], embeddings, edited)
        return output

    def _after_tower(self, tower, args, kwargs, output):
        return self._debiased(args[0] if args else kwargs["input_ids"], output)

    def get_text_features(self, input_ids, *args, **kwargs):
        output = super().get_text_features(input_ids, *args, **kwargs)
        return output if self.tower_is_whole else self._debiased(input_ids, output)
