"""The search for known secrets, in each way that they may be spelt."""

import random

from pytest_agentreplay._secrets.spellings import Spellings, spellings


def test_each_spelling_of_many_secrets_is_found_wherever_it_starts():
    rng, known = random.Random(0), Spellings()
    secrets = [rng.randbytes(rng.randrange(4, 20)).hex() + "/+" for _ in range(60)]
    for secret in secrets:
        known.add(secret)
    for secret in secrets:
        for spelling in spellings(secret):
            text = "." * rng.randrange(20) + spelling + "." * rng.randrange(3)
            assert known.found_in(text)[spelling] == secret
    assert known.found_in("Nothing is hidden in this sentence.") == {}
