import time
from argparse import Namespace

from tqdm import tqdm

from ..gadgets.pipeline import Pipeline
from ..streams.replay import replay


def run(options: Namespace) -> None:
    pipeline, started = Pipeline.load(options.config).set(options.set), time.perf_counter()
    count = replay(
        options.input, pipeline, options.output, options.group, options.noise, options.force,
        lambda messages, total: tqdm(messages, total=total, unit=" readouts", disable=None, leave=False),
    )  # fmt: skip
    providers = {gadget.provider for gadget in pipeline.gadgets() if hasattr(gadget, "provider")}
    where = f" on {' and '.join(sorted(providers))}" if providers else ""
    print(f"{options.output}: {count} images in {time.perf_counter() - started:.1f} s{where}")
