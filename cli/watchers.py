"""Where `serve` and `view` send images, besides their peer and their page."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import between

if TYPE_CHECKING:
    from ..streams.watchers import Watcher


def add_watchers(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--save-images", type=Path, metavar="DIR", help="keep each scan's images here, as they were shown")
    add("--igtl", type=between(0, 65535), metavar="PORT", help="serve 3D Slicer over OpenIGTLink; it expects 18944")
    add("--igtl-host", default="127.0.0.1", metavar="ADDRESS", help="the address for that (%(default)s)")


@contextlib.contextmanager
def saving_images(options: Namespace) -> Iterator[list["Watcher"]]:
    from ..streams.image_archive import ImageArchive

    with contextlib.ExitStack() as stack:
        yield (
            [stack.enter_context(contextlib.closing(ImageArchive(options.save_images)))] if options.save_images else []
        )


@contextlib.contextmanager
def serving_igtl(options: Namespace, is_replay: bool = False) -> Iterator[list["Watcher"]]:
    if options.igtl is None:
        yield []
        return
    from ..viewer.igtl import IgtlServer

    with contextlib.closing(IgtlServer(options.igtl_host, options.igtl, is_replay)) as server:
        print("OpenIGTLink is at {} port {}".format(*server.address), flush=True)
        yield [server]
