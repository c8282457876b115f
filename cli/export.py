from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force

SUMMARY = "Turn a checkpoint into one verified ONNX file."


def add_arguments(parser: ArgumentParser) -> None:
    add_force(parser)
    parser.add_argument("checkpoint", type=Path, help="a checkpoint, or the folder of a training run")
    parser.add_argument("-o", "--output", type=Path, required=True, help=".onnx")


def run(options: Namespace) -> None:
    from ..export.onnx_export import export, trial
    from ..formats.outputs import new_output
    from ..models.checkpoint import FILE_NAME, Checkpoint

    source = options.checkpoint / FILE_NAME if options.checkpoint.is_dir() else options.checkpoint
    if options.output.suffix != ".onnx":
        raise ValueError("the output's name must end in .onnx")
    with new_output(options.output, options.force, [source]) as scratch:
        checkpoint = Checkpoint.load(source)
        content, difference = export(checkpoint)
        scratch.write_bytes(content)
    print(f"{options.output}: ONNX Runtime is within {difference:.1e} of PyTorch {trial(checkpoint.network)}")
    print(f"`kostal install {options.output}` makes it selectable by name")
