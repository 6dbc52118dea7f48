"""`Usage` reads the vendors' own types, which refuse a field that they do not have."""

import agents
import pytest
from anthropic import types as anthropic
from anthropic.types import beta
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage
from pydantic import BaseModel

from planstore import InvalidInput, Usage

from support.scripted_api import anthropic_usage, openai_usage


def strict(model, fields):
    """These SDKs keep unknown fields, so a misspelt one would pass for theirs."""

    def check(value):
        if isinstance(value, BaseModel):
            assert not value.model_extra
        if isinstance(value, BaseModel | list):
            for item in value if isinstance(value, list) else dict(value).values():
                check(item)

    built = model.model_validate(fields)
    check(built)
    return built


@pytest.mark.parametrize("model", [anthropic.Usage, beta.BetaUsage])
def test_anthropics(model):
    usage = strict(model, anthropic_usage(1))
    assert Usage.from_anthropic(usage) == Usage(12_101, 50, 10_001, 2000, 7)
    assert Usage.from_anthropic(usage.model_dump()) == Usage.from_anthropic(usage)
    assert Usage.from_anthropic(model(input_tokens=1, output_tokens=2)) == Usage(1, 2)
    with pytest.raises(InvalidInput, match="from_anthropic"):
        Usage.from_openai(usage)


def test_anthropics_compaction():
    step = {"type": "compaction", "input_tokens": 900, "output_tokens": 40}
    step |= {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 0}
    usage = strict(beta.BetaUsage, {"input_tokens": 1, "output_tokens": 2, "iterations": [step]})
    assert Usage.from_anthropic(usage) == Usage(1001, 42, 100)


def test_openais():
    fields = openai_usage(1)
    responses = strict(ResponseUsage, fields)
    renamed = {
        name.replace("input", "prompt").replace("output", "completion"): value
        for name, value in fields.items()
    }
    summed = agents.Usage()
    summed.add(agents.Usage(requests=1, **dict(responses)))
    for usage in (responses, strict(CompletionUsage, renamed), summed):
        assert Usage.from_openai(usage) == Usage(1000, 50, 600, 100, 20)
        with pytest.raises(InvalidInput, match="from_openai"):
            Usage.from_anthropic(usage)


def test_anthropics_advisor_and_one_hour_cache():
    cache = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 1000}
    cache["cache_creation"] = {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 400}
    own = {"input_tokens": 1, "output_tokens": 2, **cache}
    advisor = own | {"type": "advisor_message", "model": "claude-opus-4-5"}
    steps = [own | {"type": "message", "model": "claude-haiku-4-5"}, advisor]
    part = Usage(1001, 2, 0, 1000, model="claude-opus-4-5", cache_write_1h_tokens=600)
    assert Usage.from_anthropic(strict(beta.BetaUsage, own | {"iterations": steps})) == Usage(
        2002, 4, 0, 2000, cache_write_1h_tokens=1200, other_models=[part]
    )
