"""Make the case that runs the user's loader with fast_images installed by the patch."""

import hashlib
import os
from dataclasses import replace

from harness.commands.tune.patch.project import UserSource
from harness.probe.protocol.loaders import LoaderFacts
from harness.probe.protocol.patching import Patched, PatchVariant
from harness.suites import Case
from harness.suites.references import Reference


def patched_case(case: Case, facts: LoaderFacts, variant: PatchVariant) -> Case | str:
    """Return the case with the patch, or a sentence that says why there is none.

    `facts` are those of the loader as it is written. All the patched cases share one start.
    """
    assert case.loader
    found = facts["source"]
    if found["has_fast_images"]:
        return "It uses fast_images already."
    if not found["entry"]:
        return "All its code is installed, so there is no file to add fast_images to."
    if not found["may_open_jpegs"]:
        return "It opens no JPEG with PIL, so fast_images would gain nothing."
    try:
        install = UserSource(case.loader, found).install(exact=False)
    except (OSError, SyntaxError) as error:
        return f"fast_images was not tried, since imgmatrix cannot read {found['entry']}: {error}"
    patch: Patched = {
        "file": found["entry"],
        "offset": install.edit.start,
        "text": install.edit.text,
        "sha256": hashlib.sha256(install.file.edited([install.edit])).hexdigest(),
        "module": str(install.module),
    }
    params = {**case.params, "patched": patch, "variant": variant, "profile": False}
    if isinstance(case.loader, Reference):
        patch["module"] = os.path.join(os.path.dirname(found["entry"]), install.module.name)
    else:
        # The patch moves lines, so the loader is chosen by its number.
        taken = facts["origin"]["taken"]
        choice = str(taken["number"]) if case.loader.choice and taken else None
        params["command"] = replace(case.loader, choice=choice, steps=0).spec
    return replace(case, id=f"{case.id}-{variant}", params=params)
