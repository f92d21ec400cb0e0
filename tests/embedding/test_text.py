"""The expected features are what transformers 5.27.1 gives."""

import numpy as np
import pytest

from l2d_jax.embedding.text import TextEncoder
from l2d_jax.errors import L2DError
from tests.networks.tiny_bert import CONFIG, write_bert

TEXTS = ["the cats", "a dog " * 20, "", "émeu owl"]
MEAN = [
    [1.05408, 1.08254, 0.05879, -1.40879],
    [1.03952, 1.09785, 0.10748, -1.23619],
    [0.99672, -0.00476, 0.1235, -1.31118],
    [1.01704, 1.30982, 0.11974, -1.28309],
]
FIRST_TOKEN = [
    [1.03903, 0.65465, 0.14571, -1.44455],
    [1.00088, 0.65114, 0.17544, -1.35394],
    [0.94979, 0.19372, 0.1636, -1.23146],
    [1.03998, 0.75828, 0.16938, -1.44054],
]


@pytest.mark.parametrize(("pooling", "expected"), [("mean_tokens", MEAN), ("cls_token", FIRST_TOKEN)])
def test_features_match_transformers_in_any_batch(tmp_path, pooling, expected):
    encoder = TextEncoder(
        write_bert(tmp_path, **{"1_Pooling/config.json": {f"pooling_mode_{pooling}": True}})
    )
    np.testing.assert_allclose(encoder.encode(TEXTS * 100)[:, :4], expected * 100, atol=2e-5)
    assert encoder.count_cut([*TEXTS, "a " * 22, "a " * 23]) == 2


@pytest.mark.usefixtures("published_weights")
def test_the_default_encoder_matches_transformers():
    features = TextEncoder("all-MiniLM-L6-v2").encode(["Hello, wörld! 你好 🙂", "Short one."])
    expected = [[-0.017581, 0.018569, 0.041905, 0.018186], [0.014275, 0.057207, 0.00518, 0.024373]]
    np.testing.assert_allclose(features[:, :4], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": CONFIG | {"model_type": "mpnet"}}, "only BERT's layout"),
        ({"config.json": CONFIG | {"num_hidden_layers": 1}}, "do not fit"),
        ({"modules.json": [{"type": "models.Dense"}]}, "does more than pool"),
        ({"tokenizer.json": {}}, "not a readable tokenizer"),
    ],
)
def test_another_kind_of_encoder_is_refused(tmp_path, files, message):
    with pytest.raises(L2DError, match=message):
        TextEncoder(write_bert(tmp_path, **files))


def test_the_saved_limit_and_prompt_are_used(tmp_path):
    saved = {
        "sentence_bert_config.json": {},
        "tokenizer_config.json": {"model_max_length": 8},
        "config_sentence_transformers.json": {"prompts": {"query": "the "}, "default_prompt_name": "query"},
    }
    folder = write_bert(tmp_path, **saved)
    encoder, as_stored_before = TextEncoder(folder), TextEncoder(folder, as_saved=False)
    assert encoder.count_cut(["a " * 5, "a " * 6]) == 1 and not as_stored_before.count_cut(["a " * 6])
    np.testing.assert_allclose(encoder.encode(["cats"]), as_stored_before.encode(["the cats"]), atol=1e-5)
