"""Small steps that the tests of matching share."""

import json


def said(answer):
    return answer.partition(" to: ")[2]


def numbers(answers):
    return [int(answer.split()[1]) for answer in answers]


def keep_lines(bench, keep):
    lines = bench.text().splitlines(keepends=True)
    bench.path.write_text("".join(line for line in lines if keep(json.loads(line))), "utf-8")


def lose_parts(bench):
    keep_lines(bench, lambda line: line["type"] != "part")


def users(bench, *names):
    return lambda _: numbers(bench.ask("a", user=name) for name in names)
