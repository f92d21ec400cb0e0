"""A sentence encoder's network, weights and tokenizer, from Hugging Face or from a folder."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from l2d_jax.errors import L2DError, require
from l2d_jax.networks.bert import BERT
from l2d_jax.networks.published import as_variables, find_file, load_tensors, read_json, shapes

DEFAULT_NAME = "sentence-transformers/all-MiniLM-L6-v2"

_RENAMES = (
    (r"^(bert\.)?(embeddings|encoder)\.|attention\.self\.", ""),
    (r"attention\.output\.dense", "attended"),
    (r"attention\.output\.LayerNorm", "norm1"),
    (r"intermediate\.dense", "fc1"),
    (r"output\.dense", "fc2"),
    (r"output\.LayerNorm", "norm2"),
    (r"attended", "output"),
    (r"LayerNorm", "norm"),
    (r"\.(\d+)", r"_\1"),
    (r"_embeddings\.weight", "_embeddings.embedding"),
    (r"gamma$", "weight"),
    (r"beta$", "bias"),
)
_UNUSED = r"^(bert\.)?(pooler|cls|classifier)\.|position_ids"
_LAYOUT = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class TextNetwork(NamedTuple):
    network: BERT
    variables: dict[str, Any]
    tokenizer_file: Path
    most_tokens: int
    prompt: str  # goes before every text
    is_lower_case: bool


def load_text_network(name: str, as_saved: bool = True) -> TextNetwork:
    """Pools and cuts as sentence-transformers' files say. Without those, it takes the mean of all tokens.

    Unless `as_saved`, it ignores the tokenizer's limit, the prompt and the case, as some stored models do.
    """
    owner = (
        "google-bert"
        if re.fullmatch(r"bert-(base|large)-([a-z]+-)?(un)?cased|bert-base-chinese", name)
        else "sentence-transformers"
    )
    repository = name if "/" in name or Path(name).expanduser().exists() else f"{owner}/{name}"
    config = read_json(find_file(repository, "config.json"))
    for setting, value in _LAYOUT.items():
        require(
            config.get(setting, value) == value,
            f"{name} has the {setting} {config.get(setting)!r}, and only BERT's layout is supported. "
            "Give another --encoder, or embed the texts yourself and give --features.",
        )
    limits = read_json(find_file(repository, "sentence_bert_config.json", may_be_absent=True))
    takes_first_token, normalises = _pooling(repository)
    sizes = {field.name: config[field.name] for field in dataclasses.fields(BERT) if field.name in config}
    variables = as_variables(load_tensors(find_file(repository, "model.safetensors")), _RENAMES, _UNUSED)
    try:
        network = BERT(**sizes, takes_first_token=takes_first_token, normalises=normalises)
        expected = jax.eval_shape(
            network.init, jax.random.key(0), np.zeros((1, 2), int), np.ones((1, 2), bool)
        )
    except TypeError as error:
        raise L2DError(f"The config.json of {name} does not give a BERT's sizes.") from error
    require(shapes(variables) == shapes(expected), f"The weights of {name} do not fit its config.json.")
    files = "tokenizer_config.json", "config_sentence_transformers.json"
    tokenizer, model = (read_json(find_file(repository, file, True) if as_saved else None) for file in files)
    limit = limits.get("max_seq_length") or tokenizer.get("model_max_length") or np.inf
    return TextNetwork(
        *(network, variables, find_file(repository, "tokenizer.json")),
        most_tokens=int(min(limit, network.max_position_embeddings)),
        prompt=(model.get("prompts") or {}).get(model.get("default_prompt_name")) or "",
        is_lower_case=as_saved and bool(limits.get("do_lower_case")),
    )


def _pooling(repository: str) -> tuple[bool, bool]:
    """Whether it takes the first token in place of the mean, and whether it normalises."""
    modules = read_json(find_file(repository, "modules.json", may_be_absent=True))
    settings = read_json(find_file(repository, "1_Pooling/config.json", may_be_absent=True))
    steps = {module["type"].rpartition(".")[2] for module in modules}
    switched_on = [name for name, value in settings.items() if name.startswith("pooling_mode_") and value]
    mode = "+".join(switched_on).removeprefix("pooling_mode_") or str(settings.get("pooling_mode", "mean"))
    require(
        steps <= {"Transformer", "Pooling", "Normalize"}
        and mode in ("mean", "mean_tokens", "cls", "cls_token"),
        f"{repository} does more than pool by the mean or the first token. Embed the texts yourself and "
        "give --features.",
    )
    return mode.startswith("cls"), "Normalize" in steps
