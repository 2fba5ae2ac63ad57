"""What an earlier release stored, in today's form."""

import h5py

_RENAMED = {"chart": "coordinates", "ridge": "shear", "emulator": "mean_model"}


def from_format_4(model: h5py.Group) -> h5py.Group:
    """Rearrange the groups of a `model.h5`, in place."""
    paths: list[str] = []
    model.visit(paths.append)
    for path in sorted(paths, reverse=True):  # what a group holds comes before the group
        folder, _, name = path.rpartition("/")
        if name in _RENAMED:
            model[folder].move(name, _RENAMED[name])
    return model
