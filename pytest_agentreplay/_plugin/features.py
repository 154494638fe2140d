"""The features of the plugin, each of which is a pytest plugin of its own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import pytest

from .._children.following import followed
from .._clients.adapters import intercept_what_has_loaded, intercepting
from .._engine.hooks import register_built_ins
from .._engine.proof import is_a_proof
from .._isolation.telemetry import flush_exporters
from .._secrets.secrets import Secrets
from . import assertions, children, colour, feature_hooks, names, options
from .again.features import again_features
from .between_tests import BetweenTests
from .caches import Caches
from .cassettes import Cassettes
from .coverage import Coverage
from .fixtures.fresh import FreshFixtures
from .fixtures.wide import WideFixtures
from .imports.cassette import Imports
from .imports.feature import Collection
from .outcomes import Outcomes
from .proof.proving import Proving
from .report import Report
from .run import Run
from .settling.settlement import Settlement
from .settling.witness import Witness
from .spending import Spending
from .summary import Summary
from .update.features import update_features
from .watchdog import Watchdog


def start(config: pytest.Config, imports: Imports | None) -> Run:
    """Register the features that this run needs, and begin to intercept calls."""
    cleanup = contextlib.ExitStack()
    config.add_cleanup(cleanup.close)
    coverage, report = Coverage(config), Report()
    outcomes = Outcomes(report.tally)
    watchdog = Watchdog(config, cleanup)
    cassettes = Cassettes(config, coverage)
    fresh, settlement = FreshFixtures(cassettes), Settlement(report)
    fixtures = WideFixtures(cassettes, fresh, report)
    run = Run(cassettes, report, fixtures, fresh, outcomes, watchdog)
    between = BetweenTests(config, coverage, report.tally, outcomes.note_outside, cleanup)
    always = settlement, outcomes, run, fixtures, watchdog, children, between, colour
    reporting = assertions, Summary(config, report.tally), Spending(report.tally, coverage.project)

    register_built_ins(config.pluginmanager)
    secrets = Secrets(config.hook.pytest_agent_replay_redact, coverage.project.secrets)
    secrets.learn_environment()  # Now, before a fixture can take a key out of it.
    config.stash[names.SECRETS] = secrets
    config.pluginmanager.add_hookspecs(feature_hooks)
    asked_for = [*_asked_for(cassettes, report, settlement)]
    if imports and imports.is_on:
        witness = next((each for each in asked_for if isinstance(each, Witness)), None)
        asked_for.append(Collection(imports, report, fresh, witness))
    updating = update_features(cassettes, report, settlement)
    # Verifying keeps no answer, so there is nothing to ask for again.
    again = () if config.option.agent_replay_verify else again_features(cassettes, report)
    for plugin in *always, *reporting, *asked_for, *updating, *again:
        config.pluginmanager.register(plugin)
    if options.may_fork(config):
        from .forked import ForkedTests

        config.pluginmanager.register(ForkedTests(report))  # Last, so that it wraps the others.
    cleanup.enter_context(intercepting())
    intercept_what_has_loaded()
    cleanup.enter_context(followed())
    cleanup.callback(flush_exporters)
    return run


def _asked_for(cassettes: Cassettes, report: Report, settlement: Settlement) -> Iterator[object]:
    config, option = cassettes.config, cassettes.config.option
    prunes = option.agent_replay_prune and not option.agent_replay_rerun
    if not option.agent_replay_estimate:  # Its tests pass on guesses, which prove nothing.
        yield Witness(cassettes, report.evidence, prunes=prunes)
    if option.agent_replay_rerun:
        from .proof.rounds import RULES
        from .reruns import Rerunning

        yield Rerunning(config, report)
        if RULES in os.environ:
            from .proof.trying import Trying

            yield Trying(report.proof)
    if not (is_a_proof() or option.agent_replay_verify):
        yield Proving(config, report, settlement)
    if option.agent_replay_verify:
        from .verify.feature import Verify

        yield Verify(config, report.verification)
    drafts = None
    if option.agent_replay_from_vcr or option.agent_replay_accept_drift:
        from .drafts import Drafts

        yield (drafts := Drafts(config, settlement))
    move = None
    if drafts and option.agent_replay_from_vcr:
        from .vcr.move import Move

        move = Move(cassettes, report, drafts, settlement)
    if move or cassettes.coverage.project.vcr:
        from .vcr.takeover import plugins

        yield from plugins(cassettes, report, move)
    if move:
        yield move
    if drafts and option.agent_replay_accept_drift:
        from .drift import AcceptDrift

        yield AcceptDrift(config, drafts)
    mends = option.agent_replay_update or option.agent_replay_estimate
    yield Caches(lends=not (mends or option.agent_replay_prune or drafts))
    if not cassettes.coverage.all:
        from .follow.heirs import Heirs

        yield Heirs(config, cassettes.coverage, report.tally)
    if mends or prunes:
        from .follow.following import Following

        yield Following(config, cassettes.coverage, report, settlement)
    if prunes:
        from .prune.census import CensusTaker
        from .prune.pruning import Pruning

        yield CensusTaker(cassettes.coverage, report.evidence)
        if not hasattr(config, "workeroutput"):
            yield Pruning(config, cassettes.coverage, report.evidence, settlement)
