"""The examples in the docstrings of the scorer and of its conditions for evidence."""

import doctest
from importlib import import_module
from pkgutil import walk_packages

import pytest

from ledger import scoring

EXAMPLES = [
    found
    for name in [
        "ledger.study.confirmation",
        *(each.name for each in walk_packages(scoring.__path__, "ledger.scoring.")),
    ]
    for found in doctest.DocTestFinder().find(import_module(name))
    if found.examples
]


def test_the_examples_are_found():
    assert {"ledger.scoring.core.inference.holm", "ledger.study.confirmation.lookahead"} <= {
        each.name for each in EXAMPLES
    }


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_says(example):
    assert doctest.DocTestRunner(verbose=False).run(example, clear_globs=False).failed == 0
