from argparse import ArgumentParser, Namespace

from .arguments import add_input

SUMMARY = "Say what a raw file holds, and which pipelines can take it."


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)


def run(options: Namespace) -> None:
    from ..streams.process import starting_up

    with starting_up():  # it is over before a collection would pay
        from ..streams.info.summary import summarise

        for line in summarise(options.input, options.group):
            print(line, flush=True)
