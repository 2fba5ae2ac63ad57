"""The waveform models by name."""

from jaxtyping import Float

from merganser.arrays import Host
from merganser.lisa.lal_approximants import lal_names, lal_waveform
from merganser.lisa.phenom import HM_MODES, phenom_d, phenom_hm
from merganser.lisa.phenom_t import THM_MODES, phenom_thm, thm_higher_modes
from merganser.lisa.phenom_x import XHM_MODES, phenom_x
from merganser.lisa.source import Binary
from merganser.lisa.time_domain import dominant_strain
from merganser.lisa.waveform import CompiledWaveform, HostWaveform, Strain, Waveform

PHENOM_D = CompiledWaveform("IMRPhenomD", ((2, 2),), phenom_d)
PHENOM_HM = CompiledWaveform("IMRPhenomHM", ((2, 2), *HM_MODES), phenom_d, phenom_hm)
PHENOM_XAS = HostWaveform("IMRPhenomXAS", ((2, 2),), phenom_x)
PHENOM_XHM = HostWaveform("IMRPhenomXHM", XHM_MODES, phenom_x)
PHENOM_THM = CompiledWaveform(
    "IMRPhenomTHM",
    THM_MODES,
    dominant_strain,
    thm_higher_modes,
    phenom_thm,
    tail=0.3,
)
#: The families that `auto` weighs. Of LAL's models, these have an implementation of their own.
WAVEFORMS: dict[str, Waveform] = {
    model.name: model for model in (PHENOM_D, PHENOM_HM, PHENOM_XAS, PHENOM_XHM, PHENOM_THM)
}


def waveform_names() -> list[str]:
    return list(dict.fromkeys([*WAVEFORMS, *lal_names()]))


def waveform_named(name: str) -> Waveform:
    return WAVEFORMS.get(name) or lal_waveform(name)


def rough_strain(binary: Binary, frequency: Float[Host, " n"]) -> Strain:
    """The (2,2) mode, where the model does not matter."""
    return PHENOM_D.dense(binary, [frequency])[0]
