from argparse import Namespace

from ..streams.summary import summarise


def run(options: Namespace) -> None:
    for line in summarise(options.input, options.group):
        print(line)
