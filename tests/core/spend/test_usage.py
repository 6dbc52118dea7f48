"""`Usage`: vendors' reports in one form, and what a charge keeps of it."""

import pickle
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest

from planstore import InvalidInput, SpendTotal, Usage
from planstore.testing import TaskFactory

CLAUDE = {
    "input_tokens": 12,
    "cache_creation_input_tokens": 40_000,
    "cache_read_input_tokens": 200_000,
    "output_tokens": 900,
}
CODEX = {
    "input_tokens": 1000,
    "cached_input_tokens": 600,
    "cache_write_input_tokens": 100,
    "output_tokens": 50,
    "reasoning_output_tokens": 20,
}


def as_object(report):
    if not isinstance(report, dict):
        return report
    return SimpleNamespace(**{name: as_object(value) for name, value in report.items()})


def openais(input, output):
    return {
        f"{input}_tokens": 1000,
        f"{input}_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
        f"{output}_tokens": 50,
        f"{output}_tokens_details": {"reasoning_tokens": 20},
    }


@pytest.mark.parametrize("form", [dict, as_object])
def test_each_vendors_report_has_the_same_meaning(form):
    def anthropic(report):
        return Usage.from_anthropic(form(report))

    counts = (240_012, 900, 200_000, 40_000)
    assert anthropic(CLAUDE) == Usage(*counts)
    assert anthropic({"usage": CLAUDE, "model": "m"}) == Usage(*counts, model="m")
    assert anthropic({"usage": CLAUDE, "total_cost_usd": 0.1 + 0.2}) == Usage(*counts, 0, "0.3")
    assert anthropic(CLAUDE | {"cache_read_input_tokens": None}).input_tokens == 40_012
    for usage in (CODEX, openais("input", "output"), openais("prompt", "completion")):
        for report in (usage, {"type": "turn.completed", "usage": usage}):
            assert Usage.from_openai(form(report)) == Usage(1000, 50, 600, 100, 20)


@pytest.mark.parametrize("read", [Usage.from_anthropic, Usage.from_openai])
def test_a_report_of_an_unknown_shape_is_refused(read):
    plain = {"input_tokens": 1, "output_tokens": 2}
    assert read(plain) == Usage(1, 2)
    for report in [
        None,
        {},
        "usage",
        [plain],
        {"usage": None, "total_cost_usd": 1},
        {"promptTokenCount": 5, "candidatesTokenCount": 5},
        {"input_tokens": 1},
        *(plain | {"input_tokens": bad} for bad in ("1", -1, 1.5, True, 10**13)),
        plain | {"cache_read_tokens": 1},
        plain | {"input_token_details": {"cache_read": 1}},
        Usage(1, 2),
        CODEX if read == Usage.from_anthropic else CLAUDE,
    ]:
        with pytest.raises(InvalidInput):
            read(report)


def test_a_usage_is_a_checked_value():
    usage = Usage(3, cost_usd=0.1, model="m")
    assert pickle.loads(pickle.dumps(usage)) == Usage(3, cost_usd="0.10", model="m")
    for fields in [
        {"input_tokens": 12, "cached_tokens": 200_000},
        {"input_tokens": 3, "cached_tokens": 2, "cache_write_tokens": 2},
        {"reasoning_tokens": 1},
        {"cost_usd": "free"},
        {"model": 5},
    ]:
        with pytest.raises(InvalidInput):
            Usage(**fields)


def test_a_price_is_estimated_only_where_it_is_unknown_and_can_be_known(monkeypatch):
    usage = Usage(100_000, 1000, 60_000, 10_000)
    # $3, $0.30, $3.75 and $15 for a million.
    expected = Usage(
        100_000, 1000, 60_000, 10_000, 0, "0.1605", "claude-sonnet-4-5", estimated=True
    )
    assert usage.priced("claude-sonnet-4-5") == expected == expected.priced()
    assert usage.priced() == usage
    assert usage.priced("our-own") == Usage(100_000, 1000, 60_000, 10_000, model="our-own")
    assert Usage(9, cost_usd=0).priced("gpt-5") == Usage(9, cost_usd=0, model="gpt-5")
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with pytest.raises(ImportError, match=r"planstore\[prices\]"):
        usage.priced("gpt-5")


def test_cached_tokens_and_estimates_count_against_budgets(store, plan, worker):
    TaskFactory(plan=plan)
    store.budgets.set(plan.project_id, usd="0.98", tokens=10**6)
    store.spend.record(plan.project_id, "claude", usage=Usage.from_anthropic(CLAUDE))
    (budget,) = store.budgets.list(plan.project_id)
    assert budget.spent_tokens == 240_912
    assert store.plans.explain(plan).popitem()[1].reason == "claimable"

    priced = Usage.from_openai(CODEX).priced("gpt-5")
    for _ in range(20):
        charge = store.spend.record(plan.project_id, "codex", usage=priced)
    assert (charge.cache_write_tokens, charge.reasoning_tokens, charge.estimated) == (100, 20, True)
    assert store.claims.next(worker) is None
    assert store.spend.summary(plan.project_id) == {
        "claude": SpendTotal(None, 240_012, 900, 200_000, 1, 1, 40_000, 0, 0),
        "codex": SpendTotal(20 * priced.cost_usd, 20_000, 1000, 12_000, 20, 0, 2000, 400, 20),
    }


def test_a_cost_and_a_model_go_with_a_usage_and_counts_do_not(store, plan):
    usage = Usage(9, cost_usd=1, model="guessed", estimated=True)
    charge = store.spend.record(plan.project_id, "x", usage=usage, cost_usd=2, model="known")
    assert (charge.cost_usd, charge.model, charge.estimated) == (Decimal(2), "known", False)
    for arguments in ({"usage": usage, "output_tokens": 1}, {"usage": CLAUDE}):
        with pytest.raises(InvalidInput, match="usage"):
            store.spend.record(plan.project_id, "x", **arguments)


def test_a_result_counts_its_subagents_tokens():
    models = {
        "claude-opus-4-5[1m]": {"inputTokens": 100_200, "outputTokens": 150},
        "claude-haiku-4-5": {"inputTokens": 10**6, "outputTokens": 0, "cacheReadInputTokens": 0},
    }
    usage = Usage.from_anthropic({"usage": CLAUDE, "modelUsage": models})
    assert (usage.input_tokens, usage.output_tokens, usage.model) == (1_100_200, 150, None)
    assert usage.priced("claude-opus-4-5").cost_usd == Decimal("1.50475")


def test_an_advisor_and_the_one_hour_cache_have_their_own_prices():
    own = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000}
    own["cache_creation"] = {"ephemeral_1h_input_tokens": 40_000}
    advisor = {"type": "advisor_message", "input_tokens": 100_000, "output_tokens": 0}

    def cost(model):
        steps = [own | {"type": "message"}, advisor | {"model": model}]
        usage = Usage.from_anthropic(own | {"iterations": steps})
        assert usage.input_tokens == 200_000
        return usage.priced("claude-haiku-4-5").cost_usd

    assert cost("claude-opus-4-5") == Decimal("0.075") + Decimal("0.08") + Decimal("0.5")
    assert cost("not listed") is None


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "1.1"),
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", "1.1"),
        ("anthropic/claude-haiku-4-5", "1"),
        ("claude-haiku-4-5@20251001", "1"),
    ],
)
def test_other_names_of_a_model_are_priced(model, cost):
    assert Usage(10**6).priced(model).cost_usd == Decimal(cost)


def test_litellms_usage_has_both_vendors_fields():
    usage = {"prompt_tokens": 2006, "completion_tokens": 300, "cache_creation_input_tokens": 80}
    for_an_hour = {"cache_creation_token_details": {"ephemeral_1h_input_tokens": 50}}
    usage["prompt_tokens_details"] = {"cached_tokens": 1920, **for_an_hour}
    assert Usage.from_openai(usage) == Usage(2006, 300, 1920, 80, cache_write_1h_tokens=50)


@pytest.mark.parametrize(
    ("given", "cost", "assumed"),
    [
        ({"model": "claude-haiku-4-5"}, "0.55", "0"),
        ({"model": "not listed"}, None, "8.25"),
        ({"cost_usd": 0}, "0", "0"),
    ],
)
def test_a_charge_with_no_cost_is_priced_or_assumed(store, plan, given, cost, assumed):
    store.budgets.set(plan.project_id, usd=99, provider="claude")
    charge = store.spend.record(
        plan.project_id, "claude", input_tokens=10**6, cached_tokens=500_000, **given
    )
    assert charge.cost_usd == (cost and Decimal(cost))
    store.budgets.set(plan.project_id, usd=99)
    counted = {(b.spent_usd, b.assumed_usd) for b in store.budgets.list(plan.project_id)}
    assert counted == {(Decimal(cost or 0), Decimal(assumed))}
