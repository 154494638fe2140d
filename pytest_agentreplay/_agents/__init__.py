"""Coding agents, run through the proxy. An adapter says how to start one and read its log."""

from .adapter import Agent, AgentContext, AgentPlan
from .ledger import AgentReport, AgentTurn
from .running import AgentRun, run_agent

__all__ = [
    "Agent",
    "AgentContext",
    "AgentPlan",
    "AgentReport",
    "AgentRun",
    "AgentTurn",
    "run_agent",
]
