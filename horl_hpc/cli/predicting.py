"""horl predict"""

import click

COMMANDS: list[click.Command] = []
