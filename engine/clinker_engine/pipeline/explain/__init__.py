"""A plan as text, JSON, DOT or Mermaid."""

from clinker_engine.pipeline.explain.outline import (
    OUTLINE_RENDERERS,
    OutlineEdge,
    OutlineNode,
    PlanOutline,
    render_outline,
)
from clinker_engine.pipeline.explain.outline_builder import build_plan_outline
from clinker_engine.pipeline.plan import ExecutionPlan

__all__ = ["OUTLINE_RENDERERS", "OutlineEdge", "OutlineNode", "PlanOutline", "explain_plan", "render_outline"]


def explain_plan(plan: ExecutionPlan, format_name: str) -> str:
    return render_outline(build_plan_outline(plan), format_name, plan.workspace.environment.redact)
