"""Runs Pydantic AI's agents durably."""

try:
    from planstore.integrations.pydantic_ai.durability import PlanstoreDurability
except ImportError as error:
    if not (error.name or "").startswith("pydantic"):
        raise
    raise ImportError("durable agents need: pip install 'planstore[pydantic-ai]'") from error

__all__ = ["PlanstoreDurability"]
