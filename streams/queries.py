"""Answers to the Gadgetron client's questions, which come without a scan."""

from importlib import metadata

import ismrmrd
import numpy as np

from ..gadgets.chain.pipeline import PIPELINES
from ..models.library import MODELS
from ..mrd.header import parse_xml
from ..mrd.noise_store import NoiseStore
from ..mrd.wire import Id, Text

_NOISE_PREFIX = "GadgetronNoiseCovarianceMatrix_"


def answer(query: Text) -> Text:
    """For the client's -Q."""
    version = f"kostal-gadgets {metadata.version('kostal-gadgets')}"
    answers = {
        "gadgetron::version": version,
        "gadgetron::info": version,
        "ismrmrd::version": ismrmrd.__version__,
        "kostal::pipelines": " ".join(sorted(PIPELINES.entries())),
        "kostal::models": " ".join(sorted(MODELS.entries())),
    }
    text = answers.get(query.content.decode(errors="replace"), f"Unknown query; there are: {', '.join(answers)}")
    return Text(Id.RESPONSE, text.encode(), query.number)


def is_noise_query(configuration: Text) -> bool:
    return configuration.id == Id.CONFIG_TEXT and b"NoiseSummaryGadget" in configuration.content


def noise_summary(configuration: Text, store: NoiseStore) -> Text:
    """What Gadgetron's NoiseSummaryGadget would say of the measurement that the configuration names."""
    name = parse_xml(configuration.content, "the noise query").findtext(".//property/value", "").strip()
    summary = ismrmrd.Meta(status="failed")
    if noise := store.find(name.removeprefix(_NOISE_PREFIX)):
        sigmas = np.sqrt(noise.covariance.diagonal().real)
        summary.update(status="success", channels=len(sigmas), noise_dwell_time_us=noise.dwell_us)
        summary.update(min_sigma=sigmas.min(), max_sigma=sigmas.max(), mean_sigma=sigmas.mean())
    return Text(Id.DEPENDENCY, summary.serialize().encode())
