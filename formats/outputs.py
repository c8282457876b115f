"""Outputs that appear whole or not at all, and never replace a file unasked."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path


def _holds_only_our_dicom(folder: Path) -> bool:
    from .dicom import is_ours

    return folder.suffix.lower() == ".dcm" and all(map(is_ours, folder.iterdir()))


@contextlib.contextmanager
def new_output(path: Path, force: bool = False, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A scratch path to write a file or a folder of DICOM files to. It becomes `path` if no error ends the block.

    Files written beside it go beside `path`, under the same rules.
    """

    def check(path: Path) -> None:
        if not path.exists():
            return
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise FileExistsError(f"{path} is an input, and will not be replaced")
        if path.is_dir() and not _holds_only_our_dicom(path):
            raise FileExistsError(
                f"{path} is a folder with other contents than an earlier output, and will not be replaced; "
                "choose another name"
            )
        if not force:
            raise FileExistsError(f"{path} exists; choose another name, or add --force to replace it")

    check(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist")
    with tempfile.TemporaryDirectory(prefix=".kostal-", dir=path.parent) as folder:
        scratch = Path(folder) / path.name
        yield scratch
        others = [entry for entry in Path(folder).iterdir() if entry != scratch]
        for entry in scratch, *others:
            check(path.with_name(entry.name))
        if path.is_dir() or (scratch.is_dir() and path.exists()):
            shutil.move(path, Path(folder) / ".replaced")
        for entry in *others, scratch:
            entry.replace(path.with_name(entry.name))
