"""Which views a sweep measures, level or tilted too, and the networks that are fit for them."""

from typing import TYPE_CHECKING

from anglecam_scale import progress
from anglecam_scale.errors import UsageError
from anglecam_scale.models import networks
from anglecam_scale.models.networks import Network
from anglecam_scale.models.verdicts import Accept
from anglecam_scale.models.weight_files import is_for_tilt, shipped_earlier
from anglecam_scale.sweep.actors.protocol import Choose

if TYPE_CHECKING:
    from anglecam_scale.sweep.settings import Settings


def chosen_networks(settings: "Settings", choose: Choose) -> tuple[Network, Network, Accept]:
    """The screen, the model, and the views that they are to measure."""
    wants_tilted = settings.accept == "tilted"

    def find_model(given: str | None) -> Network:
        name = given or (networks.PUBLISHED if settings.source else networks.BUNDLED)
        if wants_tilted and name == networks.PUBLISHED:  # which need not be downloaded first
            raise _unfit_model(name)
        return networks.angle_model(name)

    model, screen = choose("model", find_model), choose("screen", networks.screen)
    if wants_tilted and not _is_fit(model):
        raise _unfit_model(model.version)
    if wants_tilted and not _is_fit(screen):
        screen = _in_place_of(screen, is_named=bool(settings.screen))
    accept = settings.accept or "level"
    return screen.accepting(accept), model, accept


def _is_fit(network: Network) -> bool:
    """One without its weights is an output's, whose results are only copied."""
    return all(map(is_for_tilt, network.files[:1]))


def _unfit_model(name: str) -> UsageError:
    return UsageError(
        f"The model {name} was not trained for tilted views, so its angles there would be wrong.\n"
        "Give one that was, such as --model bundled, or else --accept level."
    )


def _in_place_of(screen: Network, is_named: bool) -> Network:
    """A screen that the user did not choose or train gives way to its successor."""
    problem = f"The screen {screen.version} cannot pick out tilted foliage"
    if is_named or not shipped_earlier(screen.sha256):
        raise UsageError(
            f"{problem}.\nRetrain it from the packaged one, give --screen "
            f'"{networks.SCREEN_FILE}", or else give --accept level.'
        )
    present = networks.screen()
    progress.warn(f"{problem}, so {present.version} judges every photo again.")
    return present
