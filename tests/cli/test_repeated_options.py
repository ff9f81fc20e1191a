"""An option that takes one value is refused when it is given two."""

import click
import pytest

from ledger.cli.group import main
from support.desk import START


def single_valued_options(command=main, words=()):
    context = click.Context(command)
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            yield words, option.opts[0]
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from single_valued_options(command.get_command(context, name), (*words, name))


def test_a_repeated_series_logs_nothing(desk):
    desk.run("init")
    add = "outcomes", "add", desk.prices_file({START: 40_000.0})
    assert "--series was given more than once" in desk.refused(*add, "--series", "btcusd", "--series=ethusd")


def test_every_option_of_every_command_is_covered(desk):
    options = list(single_valued_options())
    assert len(options) > 100
    for words, option in options:
        message = desk.run(*words, option, "1", f"{option}=2", *["status"][len(words) :], code=2).stderr
        assert message.startswith(f"Refused: {option} was given more than once"), words


@pytest.mark.parametrize("option", ["--ledger", "--key"])
def test_both_sides_of_the_subcommand_must_agree_and_neither_value_is_echoed(trial, option):
    message = trial.refused(option, "first-secret", "model", "register", "m", option, "second-secret")
    assert f"{option} was given more than once" in message and "secret" not in message


def test_the_same_value_a_flag_and_a_list_may_be_repeated(trial):
    trial.run("--ledger", trial.path, "status", f"--ledger={trial.path}", "--json", "--json")
    assert "Study" in trial.run("status", "--model=old", "--model=new").stdout


def test_a_value_that_looks_like_an_option_stays_a_value(trial):
    trial.run("study", "withdraw", "trial", "--reason", "--key=other", "--key=default")
    assert trial.json("study", "show", "trial")["life"]["withdrawal"]["reason"] == "--key=other"
