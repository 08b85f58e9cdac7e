"""What must go with a copy of conda-forge's programs: their licences, and how to get their source."""

import json
import shutil
from pathlib import Path

NOTICE = """{name} {version}, under {license}

This is conda-forge's build {build}, whose files are unchanged but for the folder that they were installed in.
`recipe` names the source, with its checksum, and holds the patches and the scripts that built it.
"""


def collect(prefix: Path, taken: set[str], into: Path) -> None:
    """For each package of `prefix` that has a file whose name is among those `taken`."""
    for record in (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")):
        if taken.isdisjoint(Path(file).name for file in record["files"]):
            continue
        folder, info = into / record["name"], Path(record["extracted_package_dir"], "info")
        shutil.copytree(info / "recipe", folder / "recipe")
        if (info / "licenses").exists():
            shutil.copytree(info / "licenses", folder, dirs_exist_ok=True)
        # GCC's libraries have theirs among their files.
        for file in record["files"]:
            if file.startswith("share/licenses/"):
                shutil.copy(prefix / file, folder)
        (folder / "README").write_text(NOTICE.format(**record))
