import contextlib
import logging
import re
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import add_set, between
from .watchers import add_watchers, saving_images, serving_igtl

if TYPE_CHECKING:
    from ..viewer.source import Source

SUMMARY = "Show saved images in a browser, or a raw file as it is reconstructed at its own pace."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="raw data as MRD .h5; or images as .h5, .nii, .nii.gz, .gif, .png or DICOM")
    add("-g", "--group", help="the scan's group, in a file with several")
    add("-p", "--port", type=between(0, 65535), default=0, help="of the page (any free one)")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s); others need a token")
    add("--open", action="store_true", help="open the page in this computer's browser")
    add("-c", "--config", metavar="PIPELINE", help="for raw data (the one kept with the scan, or else kostal_live)")
    add_set(parser)
    add("--noise", type=Path, metavar="FILE", help="a separate noise scan")
    add("--once", action="store_true", help="play raw data once, rather than over and over")
    add_watchers(parser)


def run(options: Namespace) -> None:
    from ..viewer.saved.opening import holds_images

    show = _show_images if holds_images(options.input, options.group, _is_for_raw(options)) else _show_raw
    with contextlib.suppress(KeyboardInterrupt):  # the way to end it
        show(options)


def _is_for_raw(options: Namespace) -> bool:
    return bool(options.config or options.set or options.noise or options.save_images or options.igtl is not None)


@contextlib.contextmanager
def _shown(source: "Source", options: Namespace) -> Iterator[None]:
    """While the block runs, and on until the user ends the command."""
    from ..viewer.server import serving_page

    with serving_page(source, options.host, options.port) as address:
        print(f"The page is at {address}  Ctrl-C ends it.", flush=True)
        if options.open:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()  # some browsers never return
        yield
        threading.Event().wait()


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """In the terminal, which every pass through a file would fill with the same ones."""
    log, seen = logging.getLogger("kostal"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        n_seen = len(seen)
        seen.add(re.sub(r"[\d.]+", "", record.getMessage()))
        return len(seen) > n_seen

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _show_images(options: Namespace) -> None:
    from ..viewer.saved.opening import open_recording

    if _is_for_raw(options):
        raise ValueError(
            f"{options.input} holds finished images; -c, --set, --noise, --save-images and --igtl are for raw data"
        )
    with open_recording(options.input, options.group) as recording, _shown(recording, options):
        pass


def _show_raw(options: Namespace) -> None:
    from ..gadgets.chain.pipeline import Pipeline
    from ..mrd.files import RawFile
    from ..streams.paced import play_file
    from ..streams.process import starting_up
    from ..streams.scan_settings import pipeline_for
    from ..streams.server import warm_up_pipeline
    from ..viewer.board import Board

    pipeline = pipeline_for(options.input, options.group, options.config and Pipeline.load(options.config), options.set)
    pipeline.gadgets()  # a wrong setting is refused before a browser opens
    board = Board(is_replay=True, private=[str(path) for path in (options.input, options.noise) if path])
    with (
        RawFile(options.input, options.group) as raw,
        saving_images(options) as savers,
        serving_igtl(options, is_replay=True) as streamers,
        _shown(board, options),
        _each_warning_once(),
    ):
        with starting_up():
            warm_up_pipeline(pipeline)
        board.ready()
        while True:
            play_file(raw, pipeline, [board, *streamers, *savers], noise_path=options.noise)
            savers.clear()  # the next passes would only fill the disk
            has_images, has_failed = board.outcome()
            if not has_images:
                raise ValueError(
                    f"{options.input} gave no images" + "; it holds no imaging readouts" * (not has_failed)
                )
            if has_failed or options.once or pipeline.needs_whole_scan:
                break
