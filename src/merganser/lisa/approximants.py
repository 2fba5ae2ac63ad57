"""The waveform models by name."""

from jaxtyping import Float

from merganser.arrays import Host
from merganser.lisa.phenom import HM_MODES, phenom_d, phenom_hm
from merganser.lisa.phenom_x import XHM_MODES, phenom_x
from merganser.lisa.source import Binary
from merganser.lisa.waveform import CompiledWaveform, HostWaveform, Strain, Waveform

PHENOM_D = CompiledWaveform("IMRPhenomD", ((2, 2),), phenom_d)
PHENOM_HM = CompiledWaveform("IMRPhenomHM", ((2, 2), *HM_MODES), phenom_d, phenom_hm)
PHENOM_XAS = HostWaveform("IMRPhenomXAS", ((2, 2),), phenom_x)
PHENOM_XHM = HostWaveform("IMRPhenomXHM", XHM_MODES, phenom_x)
WAVEFORMS: dict[str, Waveform] = {
    model.name: model for model in (PHENOM_D, PHENOM_HM, PHENOM_XAS, PHENOM_XHM)
}


def rough_strain(binary: Binary, frequency: Float[Host, " n"]) -> Strain:
    """The (2,2) mode, where the model does not matter."""
    return PHENOM_D.dense(binary, [frequency])[0]
