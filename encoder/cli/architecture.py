"""The flags that choose the parts and the sizes of an encoder to be trained."""

import argparse
from dataclasses import fields
from typing import Any

from encoder import Config, Recipe
from encoder.cli.flags import Parser
from encoder.model.presets import PRESETS

POSITIONS = {"waves": True, "learned": "learned", "rotary": "rotary", "alibi": "alibi", "none": False}


def add_flags(command: Parser) -> None:
    group = command.add_argument_group("architecture", "A switch that is given goes before the preset's.")
    group.add_argument("--preset", choices=list(PRESETS), default="tutorial", help="sets the switches, and no size")
    group.add_argument("--positions", choices=list(POSITIONS))
    group.add_argument("--no-positions", dest="positions", action="store_const", const="none")
    group.add_argument("--norm", choices=("pre", "post"), help="before or after each sublayer")
    group.add_argument("--norm-kind", choices=("layer", "rms"))
    group.add_argument("--activation", choices=Config.ACTIVATIONS)
    group.add_argument("--gated", action=argparse.BooleanOptionalAction, help="a gated feed-forward network")
    group.add_argument("--kv-heads", type=int, help="how many keys and values the heads share")
    group.add_argument("--qk-norm", action=argparse.BooleanOptionalAction, help="a norm on each head's q and k")
    for name in ("layers", "heads", "d_model", "d_ff", "max_tokens", "dropout"):
        usual = getattr(Recipe.config, name)
        group.add_argument(f"--{name.replace('_', '-')}", type=type(usual), help=f"(default: {usual})")


def config_of(arguments: argparse.Namespace) -> Config:
    flags = vars(arguments) | {"positions": POSITIONS.get(arguments.positions)}
    given: dict[str, Any] = {each.name: flags[each.name] for each in fields(Config) if flags.get(each.name) is not None}
    return Recipe.config.with_preset(arguments.preset, **given)
